"""`Option`, the declaration of one option, and `OptionGroup`, the class that it is declared in."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, TypeVar, cast, overload

from agentrun._base.text import parse_json
from agentrun.errors import Rejected
from agentrun.options.types import ValueType

_T = TypeVar("_T")

Command = Literal["run", "exec", "delegate", "batch", "worker", "probe", "doctor"]
Commands = tuple[Command, ...]
DELEGATIONS: Commands = ("delegate", "batch")
#: The commands that are given a prompt, those that start agents, and all that use a sandbox.
PROMPTED: Commands = ("run", *DELEGATIONS)
AGENTS: Commands = (*PROMPTED, "worker")
SANDBOXED: Commands = (*AGENTS, "exec", "probe", "doctor")

#: What an option applies to. In a delegation, a `run` option is resolved for each agent, on the
#: machine that runs it. A `command` option is no part of a task, and is never sent to a worker.
Level = Literal["run", "delegation", "command"]
#: What a list does with the same list in a lower layer. `extend_in_tasks` replaces a setting, but
#: extends the list of a task file's defaults, or of the flags of a batch or a worker.
Merge = Literal["replace", "extend", "extend_in_tasks"]
#: Besides a flag, `global` is a variable or the config file; `profile` adds profiles.
Setting = Literal["none", "global", "profile"]
#: Whether a repository's `.agentrun.toml` may set an option: always, only if the user trusts that
#: file, or never. A `safe` option gives an agent no access, and runs nothing outside the sandbox.
InProject = Literal["safe", "trusted", "never"]


class OptionGroup:
    """Options that belong together. Each reads as its value, or else as its default."""

    def __init_subclass__(
        cls,
        title: str = "",
        commands: Commands = (),
        level: Level = "run",
        setting: Setting = "profile",
    ) -> None:
        """`title` is the heading in `--help`. The rest are defaults for its options."""
        for option in vars(cls).values():
            if isinstance(option, Option):
                option.title, option.level = title, level
                option.commands = option.commands or commands
                option.setting = option.setting or setting
                of_a_task = "delegate" in option.commands and level != "command"
                if option.secret or option.setting == "none" or not of_a_task:
                    option.in_project = "never"

    @property
    def given(self) -> Mapping[str, Any]:
        """The options that are set, by name."""
        raise NotImplementedError


class Option(Generic[_T]):
    """One option.

    - `clears`: for another option's name, a test of this value and that one's. If it is true, this
      option unsets the other in lower layers.
    - `instead`: the advice for someone who gives it to a delegation that does not take it.
    - `sensitive`: its value may contain a secret, so it is never shown or cached.
    - `secret`: its whole value is a secret, so it is also never stored or sent to a worker.
    - `needs_gateway`: a run whose model calls bypass the gateway rejects it.
    - `needs_support`: a runtime rejects it unless its `options` have this (or the given) name.
    - `shipped`: its files are sent to a fleet's workers.
    - `resumed`: a resumed Execution keeps it.
    """

    title: str
    level: Level

    def __init__(
        self,
        type: ValueType[_T],
        help: str,
        *,
        metavar: str = "",
        flag: str = "",
        commands: Commands = (),
        setting: Setting | None = None,
        in_project: InProject = "trusted",
        merge: Merge = "replace",
        clears: Mapping[str, Callable[[Any, Any], object]] | None = None,
        instead: str = "",
        sensitive: bool = False,
        secret: bool = False,
        needs_gateway: bool = False,
        needs_support: bool | str = False,
        shipped: bool = False,
        resumed: bool = True,
    ) -> None:
        self.type, self.help, self.metavar = type, help, metavar or type.metavar
        self.flag, self.commands, self.setting = flag, commands, setting
        self.merge, self.clears, self.instead = merge, clears or {}, instead
        self.in_project = in_project
        self.secret, self.sensitive = secret, sensitive or secret
        self.shipped, self.resumed = shipped, resumed
        self.needs_gateway, self.needs_support = needs_gateway, needs_support

    def __set_name__(self, group: object, name: str) -> None:
        self.name = name
        self.needs_support = name if self.needs_support is True else self.needs_support or ""
        self.flag = self.flag or "--" + name.replace("_", "-")
        #: Its config keys and task fields: the name, and the flag's spelling if that differs.
        self.keys = tuple(dict.fromkeys([name, self.flag[2:].replace("-", "_") or name]))
        self.variables = tuple(f"AGENTRUN_{key.upper()}" for key in self.keys)

    @overload
    def __get__(self, values: None, owner: object) -> "Option[_T]": ...
    @overload
    def __get__(self, values: OptionGroup, owner: object) -> _T: ...
    def __get__(self, values: OptionGroup | None, owner: object) -> "_T | Option[_T]":
        return self if values is None else cast(_T, values.given.get(self.name, self.type.default))

    @property
    def is_switch(self) -> bool:
        return isinstance(self.type.default, bool)

    @property
    def opposite_flag(self) -> str:
        """The flag that turns a switch off."""
        return f"--{self.flag[5:]}" if self.flag.startswith("--no-") else f"--no-{self.flag[2:]}"

    def parse(self, value: object, label: str | None = None) -> Any:
        """Validate a value, and return its canonical form. An error calls it `label`."""
        try:
            return self.type.parse(value)
        except ValueError as expected:
            shown = "" if self.sensitive else f", not {value!r:.60}"
            message = f"{label or self.flag} takes {expected}{shown}"
            raise Rejected(message, option=self.name) from None

    def split(self, text: str, variable: str) -> object:
        """A variable's text, as the list that it stands for if this option repeats."""
        if not self.type.repeats:
            return text
        separator, text = self.type.separator, text.strip()
        is_shell_test = not separator and text.startswith(("[ ", "[[ "))
        if text.startswith("[") and not is_shell_test:
            return parse_json(text, variable)
        items = text.split(separator) if separator else [text]
        return [item.strip() for item in items if item.strip()]

    def absolute(self, value: Any, folder: str) -> Any:
        """A parsed value, with its relative paths taken from `folder`."""
        if not (resolve := self.type.resolve):
            return value
        if self.type.repeats:
            return tuple(resolve(folder, item) for item in value)
        return resolve(folder, value)
