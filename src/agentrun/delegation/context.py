"""All that an attempt takes from the machine that makes it: keys, settings and where to report."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from agentrun._base.cancel import Cancel
from agentrun.events import Event
from agentrun.options.settings import Settings
from agentrun.runner.output.outbox import Item, Outbox, Output


@dataclass(frozen=True, kw_only=True)
class Progress(Event):
    """A step of an attempt, for a person who watches. It is no part of the event stream."""

    type = "progress"
    #: `attempt`, `setup`, `check` or `repair`.
    stage: str
    #: Empty when the stage starts; then a verdict, or `failed`.
    outcome: str = ""
    text: str


class _Unread(Outbox):
    def put(self, items: list[Item], size: int) -> None:
        if self.tap:
            self.tap(items)


@dataclass(frozen=True, kw_only=True)
class DelegationContext:
    """It serves one delegation at a time. To stop many at once, give each `Cancel(shared)`."""

    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    #: Values for the variables that a task has by name. Others are taken from `environ`.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Someone must read these outboxes. By default events go only to the attempt's folder.
    output: Output = field(default_factory=lambda: Output(_Unread(), _Unread()))
    cancel: Cancel = field(default_factory=Cancel)
    on_progress: Callable[[Progress], object] = lambda _: None
    #: None reads the user's.
    settings: Settings | None = None
    #: False tries a candidate even if it is remembered as out of quota.
    heeds_quota: bool = True

    @property
    def stopping(self) -> bool:
        return self.cancel.is_set() or self.output.events.abandoned

    def emit(self, event: Event) -> None:
        self.output.events.put([event], 0)

    def tell(self, stage: str, text: str, outcome: str = "") -> None:
        self.on_progress(Progress(stage=stage, outcome=outcome, text=text))
