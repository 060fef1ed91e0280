"""Makes a batch's attempts on this machine."""

from collections.abc import Callable
from pathlib import Path

from agentrun.batch.executor import Executor
from agentrun.delegation.candidate import load_candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import available_candidates, plan
from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.run import run_delegation
from agentrun.delegation.storage import records
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.delegation.workspace.workspace import clear
from agentrun.errors import Rejected


class LocalExecutor(Executor):
    def __init__(self, warn: Callable[[str], object]) -> None:
        self.warn = warn

    def vet(self, request: DelegationRequest, context: DelegationContext) -> None:
        available = {candidate.name for candidate in available_candidates(request, context)}
        for name in (name for name in request.agents if name not in available):
            try:
                load_candidate(name, request, context)
            except Rejected as error:
                self.warn(f"{name} is unavailable: {error}")

    def plan(self, request: DelegationRequest, context: DelegationContext) -> Task:
        return plan(request, context)

    def carry(self, task: Task, context: DelegationContext, origin: str) -> Receipt:
        """An attempt that came to a verdict stands. One that was cut short starts afresh."""
        record = records.Record(task.id, context.environ)
        with record.held():
            earlier = [_wound_up(folder) for folder in record.attempt_folders()]
            return run_delegation(task, context, [a for a in earlier if a.verdict != "interrupted"])


def _wound_up(folder: Path) -> Attempt:
    """Its logs stay, and tell what it cost. Its workspace is disposable."""
    attempt = records.noted_attempt(folder)
    if not attempt:
        events = folder / "events.jsonl"
        attempt = Attempt(
            profile=(records.noted_start(folder) or {}).get("profile", ""),
            verdict="interrupted",
            reason="agentrun was killed",
            folder=str(folder),
            events=str(events) if events.exists() else None,
        )
        records.note_attempt(attempt)
    clear(str(folder), keep_workspace=bool(attempt.workspace))
    return attempt
