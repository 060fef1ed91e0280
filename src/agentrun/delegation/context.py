"""What an attempt needs from the machine that runs it: keys, settings and where to report."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentrun._base.cancel import Cancel
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.task import DelegationRequest
from agentrun.events import End, Event
from agentrun.loading.observers import new_run_id, publish
from agentrun.options.settings import Settings, load_settings
from agentrun.options.values import Options
from agentrun.runner.output.outbox import Item, Outbox, Output


@dataclass(frozen=True, kw_only=True)
class Progress(Event):
    """A step of an attempt, for the live view. It is not part of the event stream."""

    type = "progress"
    #: `attempt`, `setup`, `check` or `repair`.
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
    #: Someone must read these outboxes. By default events go only to the attempt's folder.
    output: Output = field(default_factory=lambda: Output(_Unread(), _Unread()))
    cancel: Cancel = field(default_factory=Cancel)
    on_progress: Callable[[Progress], object] = lambda _: None
    settings: Settings = field(default_factory=load_settings)
    #: The agents that have been validated. Delegations with the same `environ` may share it.
    candidates: dict[str, Any] = field(default_factory=dict, repr=False)
    #: False tries a candidate even if it is remembered as out of quota.
    check_quota: bool = True

    @property
    def stopping(self) -> bool:
        return self.cancel.is_set() or self.output.events.abandoned

    def run_options(self, request: DelegationRequest) -> Options:
        """The request's run options, with the values of its secret variables."""
        options, values = request.options.for_command("run"), self.variables
        env = tuple(f"{name}={values[name]}" if name in values else name for name in options.env)
        return options.replace(env=env) if env else options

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
