"""What the user asks of `publish`, what its steps share, and the result."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from agentrun._base.cancel import Cancel, Flag
from agentrun.delegation.task import JsonRecord
from agentrun.errors import Rejected
from agentrun.redact import Redactor

PublicationStatus = Literal[
    "opened", "updated", "unchanged", "merged", "closed", "skipped", "failed"
]
_POLL_S = 0.1


@dataclass(frozen=True, kw_only=True)
class PublishRequest:
    """Each field is the flag of that name."""

    repo: str | None = None
    remote: str | None = None
    forge: str | None = None
    forge_url: str | None = None
    branch: str | None = None
    target: str | None = None
    note: str | None = None
    ready: bool = False
    sign: bool = False
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True)
class PublishContext:
    environ: Mapping[str, str] = field(repr=False)
    cancel: Flag = field(default_factory=Cancel)
    #: Gets a line about a long wait, or about a broken plugin.
    on_notice: Callable[[str], object] = lambda _: None
    #: Knows every forge's tokens.
    redactor: Redactor = field(default_factory=Redactor)

    def wait(self, seconds: float) -> None:
        """Sleep. Raises `Rejected` once it is cancelled."""
        deadline = time.monotonic() + seconds
        while not self.cancel.is_set():
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, _POLL_S))
        raise Rejected("publishing was interrupted", fix="run it again to continue")


@dataclass(frozen=True, kw_only=True)
class Publication(JsonRecord):
    """What became of one delegation. Only those of a batch can be `skipped` or `failed`."""

    id: str
    status: PublicationStatus
    reason: str
    url: str | None = None
    number: int | None = None
    forge: str | None = None
    remote: str | None = None
    branch: str | None = None
    target: str | None = None
    #: The tip of the branch, if the pull request is open.
    commit: str | None = None
    #: The task's name in the batch.
    task: str | None = None
    #: If true, nothing was changed, and `status` is what would happen.
    dry_run: bool = False
    warnings: tuple[str, ...] = ()
