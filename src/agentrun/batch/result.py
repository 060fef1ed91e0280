"""The result of one item of a batch, which is one line of results.jsonl."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from agentrun.delegation.fallback import conclude
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.task import DelegationRequest, Task

#: Statuses that a receipt does not have: the budget ran out first, or the task has not started.
SKIPPED, PENDING = "skipped", "pending"
GOOD = ("pass", "unchanged")


@dataclass(frozen=True, kw_only=True)
class Result:
    task: str
    #: Set only with `--compare`.
    agent: str | None
    #: Counts from 1. Set only with `--tries`.
    try_number: int | None = None
    #: A digest of what a pass means for this task: its prompt, base, checks and scope.
    goal: str | None = None
    #: Whether `--retry-failed` took it over from an earlier batch.
    kept: bool = False
    #: The repository as the task names it. For a URL, the receipt names the local clone.
    origin: str
    status: str
    #: Whether it is final, so that a continued batch does not run it again.
    ended: bool
    #: The cost of each of the receipt's attempts. None is unknown.
    attempt_costs_usd: tuple[float | None, ...] = ()
    #: The total known cost, including attempts that a crash cut short.
    cost_usd: float | None = None
    receipt: Receipt

    @property
    def name(self) -> str:
        return item_name(self.task, self.agent, self.try_number)

    @property
    def duration_ms(self) -> int:
        return sum(attempt.duration_ms for attempt in self.receipt.attempts)

    def to_dict(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "receipt"}
        return self.receipt.to_dict() | own

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        names = ("task", "agent", "origin", "status", "ended", "cost_usd")
        status = "interrupted" if plain["status"] in (SKIPPED, PENDING) else plain["status"]
        return cls(
            **{name: plain[name] for name in names},
            **{name: plain[name] for name in ("try_number", "goal", "kept") if name in plain},
            attempt_costs_usd=tuple(plain["attempt_costs_usd"]),
            receipt=Receipt.from_dict({**plain, "status": status}),
        )


def item_name(task: str, agent: str | None, try_number: int | None) -> str:
    return task + (f" [{agent}]" if agent else "") + (f" #{try_number}" if try_number else "")


def bare_task(request: DelegationRequest, id: str) -> Task:
    """A task for a request that was never planned. The message is dropped: it is not redacted."""
    return Task(**vars(request.with_options(message=None)), id=id, author_name="", author_email="")


def unattempted(task: Task, reason: str, *, failed: bool = False) -> Receipt:
    return replace(conclude(task, []), reason=reason, status="failed" if failed else "interrupted")
