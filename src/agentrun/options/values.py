"""`Options`: the validated values of one run, delegation or batch, and how layers of them merge."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from agentrun.errors import Rejected, nearest
from agentrun.options.declarations import (
    backend,
    batch,
    delegation,
    history,
    model,
    project,
    run,
    sandbox,
    secrets,
)
from agentrun.options.spec import DELEGATIONS, Command, Option


class Options(
    delegation.DelegationOptions,
    project.ProjectOptions,
    batch.BatchOptions,
    batch.FleetOptions,
    run.TaskOptions,
    model.ModelOptions,
    run.LimitOptions,
    sandbox.SandboxOptions,
    backend.BackendOptions,
    sandbox.NetworkOptions,
    sandbox.EnvironmentOptions,
    secrets.SecretOptions,
    run.FormatOptions,
    run.DebugOptions,
    history.HistoryOptions,
    run.LedgerOptions,
):
    """Immutable. Input is validated once, by `parse`; the constructor trusts its values."""

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        self._given = {name: value for name, value in (given or {}).items() if value is not None}

    @property
    def given(self) -> Mapping[str, Any]:
        return self._given

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and self._given == other._given

    @classmethod
    def parse(cls, raw: Mapping[str, object], command: Command) -> Self:
        """Validate flags or Python keywords. None means that an option is not set."""
        known = options_of(command)
        for name in (name for name in raw if name not in known):
            if name not in OPTIONS:
                raise Rejected(f"unknown option {name!r}{nearest(name, known)}")
            if raw[name] is not None:
                option = OPTIONS[name]
                fix = option.instead if command in DELEGATIONS else None
                raise Rejected(f"{command} takes no {option.flag}", fix=fix, option=name)
        return cls({n: known[n].parse(value) for n, value in raw.items() if value is not None})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read values that agentrun stored itself."""
        for name in stored.keys() - OPTIONS.keys():
            raise Rejected(
                f"the option {name!r} comes from a newer agentrun", fix="upgrade this one"
            )
        return cls({n: tuple(v) if isinstance(v, list) else v for n, v in stored.items()})

    def replace(self, **changes: object) -> Self:
        """A copy with values that are already valid. None unsets an option."""
        return type(self)(self._given | {OPTIONS[name].name: changes[name] for name in changes})

    def only(self, keep: Callable[[Option[Any]], object]) -> Self:
        return type(self)({n: value for n, value in self._given.items() if keep(OPTIONS[n])})

    def for_command(self, command: Command) -> Self:
        return self.only(lambda option: command in option.commands)

    def absolute(self, folder: str) -> Self:
        """A copy whose relative paths are taken from `folder`."""
        return type(self)({n: OPTIONS[n].absolute(v, folder) for n, v in self._given.items()})

    def over(self, lower: "Options", *, in_task: bool = False) -> Self:
        """These options on top of a lower layer, by each option's merge rule."""
        merged = {n: v for n, v in lower.given.items() if not is_cleared(n, v, self._given)}
        extending = ("extend", "extend_in_tasks") if in_task else ("extend",)
        for name, value in self._given.items():
            merged[name] = (
                merged.get(name, ()) + value if OPTIONS[name].merge in extending else value
            )
        return type(self)(merged)


OPTIONS: Mapping[str, Option[Any]] = {
    name: option
    for group in Options.__bases__
    for name, option in vars(group).items()
    if isinstance(option, Option)
}
#: The options by each spelling that a config file or task file may use.
KEYS: Mapping[str, Option[Any]] = {key: each for each in OPTIONS.values() for key in each.keys}
BY_VARIABLE = {variable: each for each in OPTIONS.values() for variable in each.variables}


def options_of(command: Command) -> dict[str, Option[Any]]:
    return {name: option for name, option in OPTIONS.items() if command in option.commands}


def is_cleared(name: str, value: object, higher: Mapping[str, object]) -> bool:
    """Whether a higher layer contradicts this value, and so unsets it."""
    tests = ((OPTIONS[other].clears.get(name), theirs) for other, theirs in higher.items())
    return any(test and test(theirs, value) for test, theirs in tests)
