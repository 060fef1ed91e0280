"""Makes a batch's attempts on this machine."""

from collections.abc import Callable
from pathlib import Path

from agentrun.batch.executor import Executor
from agentrun.delegation.candidate import load_candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import available_candidates, plan
from agentrun.delegation.proof.hidden import require_sandbox_hides
from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.run import run_delegation
from agentrun.delegation.storage import records
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.delegation.workspace.workspace import clear
from agentrun.errors import Rejected


class LocalExecutor(Executor):
    def __init__(self, warn: Callable[[str], object]) -> None:
        self.warn = warn

    def validate(self, request: DelegationRequest, context: DelegationContext) -> None:
        if request.setup:
            context.setup_variables(request)
        candidates = available_candidates(request, context)
        for each in candidates if request.hidden_check else ():
            require_sandbox_hides(each.options, (), context.environ, confined=each.confined)
        available = {candidate.name for candidate in candidates}
        for name in (name for name in request.agents if name not in available):
            try:
                load_candidate(name, request, context)
            except Rejected as error:
                self.warn(f"{name} is unavailable: {error}")

    def plan(self, request: DelegationRequest, context: DelegationContext) -> Task:
        return plan(request, context)

    def run(self, task: Task, context: DelegationContext, origin: str) -> Receipt:
        """Keep the earlier attempts that reached a verdict, and repeat one that was interrupted.

        A task that must wait for a quota ends as interrupted, and the scheduler runs it again.
        """
        record = records.Record(task.id, context.environ)
        with record.held():
            earlier = [_finalized(folder) for folder in record.attempt_folders()]
            judged = [each for each in earlier if each.verdict != "interrupted"]
            return run_delegation(task, context, judged, waits=False)


def _finalized(folder: Path) -> Attempt:
    """Close an earlier attempt. Its logs are kept, since they show what it cost."""
    if not (attempt := records.read_attempt(folder)):
        records.save_attempt(attempt := records.killed_attempt(folder))
    clear(str(folder), keep_workspace=bool(attempt.workspace))
    return attempt
