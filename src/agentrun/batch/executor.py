"""Who makes a batch's attempts: this machine, or a fleet."""

from collections.abc import Callable, Iterable

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.task import DelegationRequest, Task


class Halt(Exception):
    """A fault that would befall every task. The batch stops, and can be continued."""


class Executor:
    """Threads share one. What only a fleet needs does nothing here."""

    #: Whether the agents run on this machine.
    here = True
    #: Gets what the user should know, from any thread.
    warn: Callable[[str], object]

    def vet(self, request: DelegationRequest, context: DelegationContext) -> None:
        """Raises `Rejected` for an order that it could not carry out in any repository."""
        raise NotImplementedError

    def plan(self, request: DelegationRequest, context: DelegationContext) -> Task:
        raise NotImplementedError

    def carry(self, task: Task, context: DelegationContext, origin: str) -> Receipt:
        """Takes the task to its end, from wherever an earlier call left it. Saves the receipt."""
        raise NotImplementedError

    def connect(self) -> None:
        """Raises `Rejected`."""

    def begin(self, batch: str, wanted: Iterable[str], replaced: str | None) -> None:
        """`wanted` are the ids of its delegations. `replaced` is a batch that was given up."""

    def queue(self, task: Task, origin: str) -> None:
        """Lets it start before `carry` is called."""

    def has_begun(self, id: str) -> bool:
        """Whether the delegation went on without this process."""
        return False

    def recall(self) -> None:
        """Stops all that was queued."""

    def end(self) -> None:
        """Each task has ended."""
