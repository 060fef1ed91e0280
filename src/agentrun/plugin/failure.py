"""Why a run failed. Kinds come from statuses and structure, never from an agent's words."""

from dataclasses import dataclass
from typing import Literal

FailureKind = Literal[
    "auth", "quota", "model", "network", "sandbox", "incompatible", "protocol", "output", "agent"
]


@dataclass(frozen=True)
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
