"""The contract of a Work provider. It does the work and says what it saw; the host records that.

The ledger stores a Plan's label and inputs, a Report, and attached refs, so none of those may
hold a secret. It never stores args.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from agentrun._base.atomic import read_note, write_note
from agentrun.errors import Rejected
from agentrun.install.extras import require_extra
from agentrun.plugin.markers import hookimpl
from agentrun.plugin.refs import Ref

__all__ = [
    "OPERATIONS",
    "PROVIDER_API_VERSION",
    "Job",
    "Operation",
    "Plan",
    "Provider",
    "Ref",
    "Rejected",
    "Report",
    "Request",
    "State",
    "Support",
    "Turn",
    "hookimpl",
    "read_note",
    "require_extra",
    "write_note",
]

#: Grows when this module changes in a way that an existing provider would notice.
PROVIDER_API_VERSION = 1

Operation = Literal[
    "cancel", "resume", "send_input", "stream", "pause", "retry", "approve", "attach", "reconnect"
]
OPERATIONS: tuple[Operation, ...] = get_args(Operation)
Support = Literal["supported", "unsupported", "provider_native", "emulated"]
State = Literal["active", "unknown", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True)
class Report:
    """What a provider saw. `active` means that the work goes on, or waits, without a runner."""

    state: State
    #: One line for a person, such as `exit 3`. The ledger keeps 200 characters.
    detail: str = ""
    refs: Sequence[Ref] = ()
    resumable: bool = False

    def __post_init__(self) -> None:
        if self.state not in get_args(State):
            raise ValueError(f"a Report's state is one of {get_args(State)}, not {self.state!r}")
        if not isinstance(self.detail, str) or not all(isinstance(r, Ref) for r in self.refs):
            raise TypeError("a Report's detail is a string, and its refs are Refs")


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One dispatch of an Execution. Its folders are the provider's, and no sandbox sees them."""

    work_id: str
    execution_id: str
    #: 1 for the start, and one more for each resume or rerun.
    number: int
    folder: Path
    #: Shared by all dispatches of the Execution.
    execution_folder: Path
    #: What `agentrun execution logs` prints. A runner's stdout and stderr are appended to it.
    log: Path
    #: The refs of all dispatches so far, oldest first.
    refs: tuple[Ref, ...] = ()

    def say(self, line: str) -> None:
        """Add a line to the log."""
        with self.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(line + "\n")


@dataclass(frozen=True, kw_only=True)
class Job(Turn):
    """A dispatch that this process has claimed and must now carry out."""

    args: tuple[str, ...]
    cwd: str
    #: Set when someone asks to cancel. Stop the work, then report `cancelled`.
    cancelled: threading.Event
    #: Records a ref at once, so that it outlives a crash. Any thread may call it.
    attach: Callable[[Ref], None]


@dataclass(frozen=True)
class Request:
    args: tuple[str, ...]
    cwd: str
    #: For a resume, the Execution's latest dispatch.
    resumes: Turn | None = None


@dataclass(frozen=True)
class Plan:
    """A request that its provider accepts."""

    #: A few words for the timeline.
    label: str = ""
    inputs: Sequence[Ref] = ()
    #: Args for the Job in place of the request's, such as with a prompt read from stdin.
    #: An idempotency key compares these, so the same request must give the same args.
    args: Sequence[str] | None = None


class Provider(ABC):
    """Calls come from different processes, so keep state in the Turn's folders, not on `self`."""

    #: One line for `agentrun providers`.
    summary: str = ""
    api_version: int = PROVIDER_API_VERSION

    def capabilities(self) -> Mapping[Operation, Support]:
        """An operation that is left out is unsupported."""
        return {}

    def prepare(self, request: Request) -> Plan:
        """Raise `Rejected` for bad args. Nothing is recorded yet, so change nothing."""
        return Plan()

    @abstractmethod
    def start(self, job: Job) -> Report:
        """Do the work, in a detached runner, at most once a dispatch. It may take days.

        `Rejected` fails the dispatch. After any other exception its state is up to `observe`.
        """

    def observe(self, turn: Turn) -> Report:
        """The state of a dispatch that has no outcome and no runner. Answer within 10 s."""
        return Report("unknown", "its runner is gone")

    def resume(self, job: Job) -> Report:
        """`start`, for a later dispatch of an Execution that was reported resumable."""
        raise NotImplementedError

    def cancel(self, turn: Turn) -> Report:
        """Stop work that has no runner. A live runner gets `Job.cancelled` instead.

        Until the dispatch has an outcome, this is called again in place of `observe`.
        """
        return self.observe(turn)

    def approve(self, turn: Turn, approved: bool, note: str) -> Report:
        """Take a person's decision."""
        raise NotImplementedError

    def perform(self, turn: Turn, operation: Operation, args: Sequence[str]) -> None:
        """Carry out a declared `send_input`, `pause`, `retry`, `attach` or `reconnect`."""
        raise NotImplementedError

    def recorder(self, command: str) -> Callable[..., Any] | None:
        """What a foreground command such as `run` calls for `--work`, if this provider records it.

        The command defines the call. It is how the core gets by without any provider's name.
        """
        return None
