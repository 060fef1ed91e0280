"""Snapshots of the ledger's records, and their JSON form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from agentrun.plugin.provider import Question, Ref, State

WorkState = Literal["open", "completed"]
Outcome = Literal["succeeded", "failed", "cancelled"]
Freshness = Literal["observed", "unreachable"]
Role = Literal["native", "input", "output"]
Kind = Literal["start", "resume", "rerun"]
EventType = Literal[
    "WorkCreated",
    "ExecutionCreated",
    "DispatchRequested",
    "NativeRefDiscovered",
    "Started",
    "Observed",
    "Cancelled",
    "Completed",
    "Failed",
    "RefAttached",
    "WorkCompleted",
    "WorkReopened",
]

#: The actor of events that the user caused. A provider's events have the actor `provider:NAME`.
HOST = "host"


@dataclass(frozen=True)
class Projection:
    phase: Literal["active", "terminal", "unknown"]
    outcome: Outcome | None
    resumable: bool
    freshness: Freshness

    @classmethod
    def of(cls, state: State, resumable: bool = False) -> "Projection":
        if state == "active":
            return cls("active", None, resumable, "observed")
        if state == "unknown":
            return cls("unknown", None, resumable, "unreachable")
        return cls("terminal", state, resumable, "observed")


@dataclass(frozen=True)
class Attachment:
    ref: Ref
    role: Role
    #: The dispatch that first named the ref. None where the host attached it.
    dispatch: int | None

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self.ref), "role": self.role, "dispatch": self.dispatch}


@dataclass(frozen=True)
class Dispatch:
    """One start, resume or rerun of an Execution."""

    number: int
    kind: Kind
    key: str | None
    label: str
    #: The process that claimed it; None until one has. It is for people, and is never signalled.
    runner_pid: int | None
    #: True once it has an outcome or a later dispatch took over. It never changes after that.
    closed: bool
    projection: Projection
    detail: str

    @property
    def started(self) -> bool:
        return self.runner_pid is not None


@dataclass(frozen=True)
class Execution:
    id: str
    work_id: str
    provider: str
    dispatches: tuple[Dispatch, ...]
    attachments: tuple[Attachment, ...]

    @property
    def latest(self) -> Dispatch:
        return self.dispatches[-1]

    @property
    def projection(self) -> Projection:
        return self.latest.projection

    @property
    def refs(self) -> tuple[Ref, ...]:
        return tuple(attachment.ref for attachment in self.attachments)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "work_id": self.work_id,
            "provider": self.provider,
            "projection": asdict(self.projection),
            "refs": [attachment.to_dict() for attachment in self.attachments],
            "dispatches": list(map(asdict, self.dispatches)),
        }


@dataclass(frozen=True, kw_only=True)
class AskedQuestion(Question):
    work_id: str
    execution_id: str

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self)}


@dataclass(frozen=True)
class WorkSummary:
    id: str
    objective: str
    state: WorkState
    created: str

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self)}


@dataclass(frozen=True)
class Work(WorkSummary):
    executions: tuple[Execution, ...]
    #: The refs of the Work itself, apart from those of its Executions.
    attachments: tuple[Attachment, ...]

    def to_dict(self) -> dict[str, Any]:
        summary = WorkSummary(self.id, self.objective, self.state, self.created)
        return summary.to_dict() | {
            "executions": [execution.to_dict() for execution in self.executions],
            "refs": [attachment.to_dict() for attachment in self.attachments],
        }


@dataclass(frozen=True)
class WorkEvent:
    #: Orders all events of a ledger. `time` does not: a clock can be set back.
    seq: int
    type: EventType
    time: str
    actor: str
    work_id: str
    execution_id: str | None
    dispatch: int | None
    data: Mapping[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self)}
