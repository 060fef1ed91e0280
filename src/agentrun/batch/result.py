"""What became of one item of a batch: a line of results.jsonl."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from agentrun.delegation.fallback import conclude
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.task import DelegationRequest, Task

#: Beside a receipt's: the budget was spent before its turn, and it has not had its turn yet.
SKIPPED, PENDING = "skipped", "pending"
GOOD = ("pass", "unchanged")


@dataclass(frozen=True, kw_only=True)
class Result:
    task: str
    #: Under `--compare`.
    agent: str | None
    #: The repository as the task names it. For a URL, the receipt's is the clone here.
    origin: str
    status: str
    #: Whether a batch that continues leaves it as it is.
    ended: bool
    #: Of each of the receipt's attempts. None is unknown.
    attempt_costs_usd: tuple[float | None, ...] = ()
    #: All that is known to have been spent on it, also by attempts that a crash cut short.
    cost_usd: float | None = None
    receipt: Receipt

    @property
    def name(self) -> str:
        return f"{self.task} [{self.agent}]" if self.agent else self.task

    @property
    def duration_ms(self) -> int:
        return sum(attempt.duration_ms for attempt in self.receipt.attempts)

    def to_dict(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "receipt"}
        return self.receipt.to_dict() | own

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        names = ("task", "agent", "origin", "status", "ended", "cost_usd")
        return cls(
            **{name: plain[name] for name in names},
            attempt_costs_usd=tuple(plain["attempt_costs_usd"]),
            receipt=Receipt.from_dict(plain),
        )


def bare_task(request: DelegationRequest, id: str) -> Task:
    """For one that was never planned. Its message is left out, since nothing has redacted it."""
    return Task(**vars(request.with_options(message=None)), id=id, author_name="", author_email="")


def unattempted(task: Task, reason: str, *, failed: bool = False) -> Receipt:
    plain = conclude(task, []).to_dict() | {"reason": reason}
    return Receipt.from_dict(plain | ({"status": "failed"} if failed else {}))
