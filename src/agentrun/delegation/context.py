"""What an attempt needs from the machine that runs it: keys, settings and where to report."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from agentrun._base.cancel import Cancel
from agentrun._base.secret_values import Secret, may_be_ordinary, secrets_of
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.shared_results import SharedResults
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import about_option
from agentrun.events import End, Event
from agentrun.loading.observers import new_run_id, publish
from agentrun.options.settings import Settings, load_settings
from agentrun.options.values import OPTIONS, Options
from agentrun.redact import Redactor
from agentrun.runner.inputs.secrets import variable_names
from agentrun.runner.inputs.variables import named_variables
from agentrun.runner.output.outbox import Item, Outbox, Output

#: In `variables`, this comes before the name of a variable that only setup gets.
SETUP = "setup:"


@dataclass(frozen=True, kw_only=True)
class Progress(Event):
    """A step of an attempt, for the live view. It is not part of the event stream."""

    type = "progress"
    #: `attempt`, `setup`, `check`, `proof`, `repair` or `wait`.
    stage: str
    #: Empty when the stage starts; then a verdict, or `failed`.
    outcome: str = ""
    text: str


class _Unread(Outbox):
    """Discards its items, after the taps have seen them."""

    def put(self, items: list[Item], size: int) -> None:
        super().put(items, size)
        self.take(0)


@dataclass(frozen=True, kw_only=True)
class DelegationContext:
    """The context of one delegation at a time. To stop many at once, give each `Cancel(shared)`."""

    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    #: Values of the variables that a task only names. Others are taken from `environ`.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: The options that were given, which override the project file. None: all but the defaults.
    explicit: Collection[str] | None = None
    #: Someone must read these outboxes. By default events go only to the attempt's folder.
    output: Output = field(default_factory=lambda: Output(_Unread(), _Unread()))
    cancel: Cancel = field(default_factory=Cancel)
    on_progress: Callable[[Progress], object] = lambda _: None
    settings: Settings = field(default_factory=load_settings)
    #: The agents that have been validated. Delegations with the same `environ` may share it.
    candidates: dict[str, Any] = field(default_factory=dict, repr=False)
    #: The results of proof runs. Delegations with the same `environ` may share it.
    results: SharedResults[Any] = field(default_factory=SharedResults, repr=False)
    #: Where the hidden checks of a whole batch could be read, as from `hidden.places_of`.
    hidden_places: Mapping[str, str] = field(default_factory=dict)
    #: False tries a candidate even if it is remembered as out of quota.
    check_quota: bool = True

    @property
    def stopping(self) -> bool:
        return self.cancel.is_set() or self.output.events.abandoned

    def run_options(self, request: DelegationRequest) -> Options:
        """The request's run options, with the values of its secret variables."""
        options, values = request.options.for_command("run"), self.variables
        secret = {n: json.loads(values[o.flag]) for n, o in OPTIONS.items() if o.flag in values}
        options = options.replace(**Options.from_json(secret).given)
        env = tuple(f"{name}={values[name]}" if name in values else name for name in options.env)
        return options.replace(env=env) if env else options

    def setup_variables(self, request: DelegationRequest) -> dict[str, str]:
        """The variables of `--setup-env`. Raises `Rejected` if one has no value here."""
        given = ((name, self.variables.get(SETUP + name)) for name in request.setup_env)
        items = [name if value is None else f"{name}={value}" for name, value in given]
        with about_option("setup_env"):
            return named_variables(items, self.environ, "--setup-env")

    def setup_redactor(self, request: DelegationRequest) -> Redactor:
        return Redactor(_secrets_in(self.setup_variables(request)))

    def isolating_setup(
        self, request: DelegationRequest, options: Options, redactor: Redactor
    ) -> Self:
        """A copy in which `--inherit-env` passes no setup variable. `redactor` gets the values."""
        values = self.setup_variables(request)
        redactor.add(_secrets_in(values))
        kept = {*options.env, *variable_names(options.secret), "PATH"}
        inherited = values.keys() - kept if options.inherit_env else ()
        return replace(
            self,
            environ={n: v for n, v in self.environ.items() if n not in inherited or v != values[n]},
            variables={**self.variables, **{SETUP + name: values[name] for name in values}},
        )

    def emit(self, event: Event) -> None:
        """Send an event that no running agent produced to the caller and the observers."""
        self.output.events.put([event], 0)
        if isinstance(event, Receipt):
            publish(event, delegation=event.id)
        elif isinstance(event, End):  # a rejected run
            publish(event, run=new_run_id())
        elif not isinstance(event, Progress):
            publish(event)

    def report_progress(self, stage: str, text: str, outcome: str = "") -> None:
        self.on_progress(Progress(stage=stage, outcome=outcome, text=text))


def _secrets_in(setup_variables: Mapping[str, str]) -> Iterator[Secret]:
    """Whatever its name, a value is secret unless it is a plain word, a URL, a path or a flag."""
    for name, value in setup_variables.items():
        yield from secrets_of(name, value)
        if not (may_be_ordinary(value) or "://" in value or value.startswith(("/", "-"))):
            yield Secret(value, name)
