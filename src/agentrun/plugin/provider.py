"""The API of a Work provider. A provider does the work and reports; agentrun records the report.

The ledger stores a Plan's label and inputs, each Report, and attached refs, so these must not
contain secrets. It never stores args. To run commands in the sandbox, see `agentrun.work.sandbox`.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from agentrun._base.atomic import read_note, write_note
from agentrun._base.sanitize import one_line, printable
from agentrun._base.text import parse_json, read_text
from agentrun.errors import Rejected
from agentrun.install.extras import require_extra
from agentrun.options.parser import Parser
from agentrun.plugin.markers import hookimpl
from agentrun.plugin.refs import Ref

__all__ = [
    "OPERATIONS",
    "PROVIDER_API_VERSION",
    "Job",
    "Operation",
    "Parser",
    "Plan",
    "Provider",
    "Question",
    "Ref",
    "Rejected",
    "Report",
    "Request",
    "State",
    "Support",
    "Turn",
    "hookimpl",
    "one_line",
    "parse_json",
    "printable",
    "read_note",
    "read_text",
    "require_extra",
    "write_note",
]

#: Incremented for any change that can break an existing provider.
PROVIDER_API_VERSION = 1

Operation = Literal[
    "cancel", "resume", "send_input", "stream", "pause", "retry", "approve", "attach", "reconnect"
]
OPERATIONS: tuple[Operation, ...] = get_args(Operation)
Support = Literal["supported", "unsupported", "provider_native", "emulated"]
State = Literal["active", "unknown", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True)
class Report:
    """The state that a provider observed. `active`: it continues, or waits, without a runner."""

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
    """One dispatch (start, resume or rerun) of an Execution. No sandbox can see its folders."""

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
    """A dispatch that this process has claimed and must now run."""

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
    #: For a resume, the Execution's latest dispatch. None for a start.
    resumes: Turn | None = None


@dataclass(frozen=True)
class Plan:
    """A provider's answer to a request that it accepts."""

    #: A few words for the timeline.
    label: str = ""
    inputs: Sequence[Ref] = ()
    #: Replaces the request's args in the Job, for example to add a prompt that was read from stdin.
    #: An idempotency key compares these, so the same request must give the same args.
    args: Sequence[str] | None = None
    #: What a key compares instead, if some of `args` must not count.
    key_args: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a dispatch asks a person, and the answer so far. The ledger does not store it."""

    text: str
    #: Times are in ISO 8601.
    asked: str
    #: None while it waits. Then a word such as `approved` or `rejected`.
    decision: str | None = None
    note: str = ""
    user: str | None = None
    decided: str | None = None


class Provider(ABC):
    """The base class of a provider.

    Calls come from different processes, so keep state in the Turn's folders, not on `self`.
    """

    #: One line for `agentrun providers`.
    summary: str = ""
    api_version: int = PROVIDER_API_VERSION

    def capabilities(self) -> Mapping[Operation, Support]:
        """Return how each operation is supported. One that is left out is unsupported."""
        return {}

    def prepare(self, request: Request) -> Plan:
        """Validate the args, or raise `Rejected`. Nothing is recorded yet, so change nothing."""
        return Plan()

    @abstractmethod
    def start(self, job: Job) -> Report:
        """Do the work. Called in a detached runner, at most once per dispatch. It may take days.

        `Rejected` fails the dispatch. After any other exception, `observe` decides its state.
        """

    def observe(self, turn: Turn) -> Report:
        """Report the state of a dispatch that has no outcome and no runner, within 10 s."""
        return Report("unknown", "its runner is gone")

    def resume(self, job: Job) -> Report:
        """Like `start`, for a later dispatch of an Execution that was reported as resumable."""
        raise NotImplementedError

    def cancel(self, turn: Turn) -> Report:
        """Stop work that has no runner. A live runner gets `Job.cancelled` instead.

        Until the dispatch has an outcome, this is called again in place of `observe`.
        """
        return self.observe(turn)

    def approve(self, turn: Turn, approved: bool, note: str) -> Report:
        """Handle a person's approval or rejection."""
        raise NotImplementedError

    def question(self, turn: Turn) -> Question | None:
        """Return the dispatch's question, if any. It is called only if `approve` is supported."""
        return None

    def perform(self, turn: Turn, operation: Operation, args: Sequence[str]) -> None:
        """Run a declared `send_input`, `pause`, `retry`, `attach` or `reconnect` operation."""
        raise NotImplementedError

    def recorder(self, command: str) -> Callable[..., Any] | None:
        """Never called. It remains so that providers which override it still work."""
        return None
