"""Why a run failed. Kinds come from statuses and structure, never from an agent's words."""

from typing import Literal

from agentrun._base.valueclass import valueclass
from agentrun.plugin.invocation import Exit

FailureKind = Literal[
    "auth", "quota", "model", "network", "sandbox", "incompatible", "protocol", "output", "agent"
]


@valueclass()
class Failure:
    kind: FailureKind
    detail: str
    retry_after_s: float | None = None


def kind_of_status(status: int) -> FailureKind:
    """The failure that a model service's HTTP error status stands for."""
    if status in (401, 403):
        return "auth"
    if status in (402, 429):
        return "quota"
    return "network" if status >= 500 else "model"


def unfinished(name: str, exit: Exit) -> Failure:
    """For a CLI that ended without telling of success or failure in its stream."""
    said = " ".join(exit.stderr.split())[-500:]
    detail = f"{name} exited {exit.code} without finishing its turn" + (f": {said}" if said else "")
    return Failure("agent" if exit.code else "protocol", detail)


def failed(detail: str, status: int | None = None) -> Failure:
    """For a failure that the stream tells of, with the service's HTTP status if it has one."""
    return Failure(kind_of_status(status) if status and status >= 400 else "agent", detail)
