"""Why a run failed. The kind comes from statuses and structure, never from an agent's text."""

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
    """Map a model service's HTTP error status to a failure kind."""
    if status in (401, 403):
        return "auth"
    if status in (402, 429):
        return "quota"
    return "network" if status >= 500 else "model"


def unfinished(name: str, exit: Exit) -> Failure:
    """The failure of a CLI that exited before its stream reported success or failure."""
    tail = " ".join(exit.stderr.split())[-500:]
    detail = f"{name} exited {exit.code} without finishing its turn" + (f": {tail}" if tail else "")
    return Failure("agent" if exit.code else "protocol", detail)


def failed(detail: str, status: int | None = None) -> Failure:
    """A failure that the stream reported. `status` is the model service's HTTP status, if known."""
    return Failure(kind_of_status(status) if status and status >= 400 else "agent", detail)
