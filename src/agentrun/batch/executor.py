"""The interface for running a batch's tasks, on this machine or on a fleet."""

from collections.abc import Callable, Iterable

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.task import DelegationRequest, Task


class Halt(Exception):
    """An error that would affect every task. The batch stops, and can be continued."""


class Executor:
    """Shared between threads. The methods that only a fleet needs do nothing by default."""

    #: Whether the agents run on this machine.
    here = True
    #: Shows the user a warning. Any thread may call it.
    warn: Callable[[str], object]

    def validate(self, request: DelegationRequest, context: DelegationContext) -> None:
        """Reject a request that could not be run in any repository."""
        raise NotImplementedError

    def plan(self, request: DelegationRequest, context: DelegationContext) -> Task:
        raise NotImplementedError

    def run(self, task: Task, context: DelegationContext, origin: str) -> Receipt:
        """Run the task to its end, continuing any earlier call, and save the receipt."""
        raise NotImplementedError

    def connect(self) -> None:
        """Connect to the fleet, or raise `Rejected`."""

    def begin(self, batch: str, wanted: Iterable[str], replaced: str | None) -> None:
        """Start a batch with the delegation ids `wanted`. `replaced` is an abandoned batch's id."""

    def queue(self, task: Task, origin: str) -> None:
        """Let a task start before `run` is called."""

    def has_begun(self, id: str) -> bool:
        """Whether the delegation continued without this process."""
        return False

    def cancel_queued(self) -> None:
        """Cancel every queued task."""

    def end(self) -> None:
        """Clean up after every task has ended."""
