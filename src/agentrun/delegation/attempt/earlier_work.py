"""Chooses the earlier work that an attempt starts from. It does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentrun.delegation.receipt import Attempt
from agentrun.delegation.task import Task


@dataclass(frozen=True, kw_only=True)
class EarlierWork:
    #: For a follow-up: the attempt of the delegation that it continues.
    original: Attempt | None = None
    #: The attempt of this delegation that was cut short, and its number.
    unfinished: Attempt | None = None
    number: int | None = None
    #: After a wait: the candidate's attempts before it. They count towards its limits and repairs.
    own: Sequence[Attempt] = ()

    @property
    def source(self) -> Attempt | None:
        """The attempt whose files the workspace gets."""
        return self.unfinished or self.original

    def fields(self) -> dict[str, Any]:
        """What the new attempt's record takes over."""
        return {
            "started_from": self.number,
            "earlier_credits": self.source.credits if self.source else (),
            "agent_messages": self.unfinished.agent_messages if self.unfinished else (),
        }


def earlier_work(
    task: Task, candidate: str, attempts: Sequence[Attempt], original: Attempt | None
) -> EarlierWork:
    """After a wait, a candidate continues its own work. With `--handoff` it continues anyone's."""
    waited = len(attempts) >= len(task.agents)
    own = [each for each in attempts if waited and each.profile == candidate]
    own = [each for each in own if each.failure == "quota"]
    usable = [
        (number, each)
        for number, each in enumerate(attempts, 1)
        if each.unfinished and (task.handoff or each in own)
    ]
    number, unfinished = usable[-1] if usable else (None, None)
    return EarlierWork(original=original, unfinished=unfinished, number=number, own=own)
