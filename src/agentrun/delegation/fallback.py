"""The fallback policy: which agent to try next, and the overall result. It does no I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from agentrun.delegation.receipt import NO_CHANGE, Attempt, Receipt, Status, summed
from agentrun.delegation.task import Task
from agentrun.events import now

_PROOF_FIELDS = ("proof", "proof_reason", "proof_files", "tests")


class NextStep(NamedTuple):
    """The next agent to try, or the final status. Exactly one is set."""

    candidate: str | None = None
    status: Status | None = None


def next_step(attempts: Sequence[Attempt], agents: Sequence[str]) -> NextStep:
    """Decide what follows the attempts so far, which are in the order of `agents`."""
    last = attempts[-1] if attempts else None
    if last and (last.verdict == "pass" or last.verdict == "unchanged"):
        return NextStep(status=last.verdict)
    if last and last.verdict == "interrupted":
        return NextStep(status="interrupted")
    if len(attempts) < len(agents) and not (last and last.stops_chain):
        return NextStep(candidate=agents[len(attempts)])
    failed = any(attempt.verdict == "failed" for attempt in attempts)
    return NextStep(status="failed" if failed else "host-fallback-authorized")


def conclude(task: Task, attempts: Sequence[Attempt], time: str | None = None) -> Receipt:
    """Build the receipt. If an agent was still to be tried, the status is `interrupted`."""
    status = next_step(attempts, task.agents).status or "interrupted"
    passed = attempts[-1] if status == "pass" else None
    ran = next((attempt for attempt in reversed(attempts) if attempt.events), None)
    warnings = [*task.warnings, *(text for attempt in attempts for text in attempt.warnings)]
    deciding = next((attempt for attempt in reversed(attempts) if attempt.verdict == status), None)
    proof = {name: getattr(deciding, name) for name in _PROOF_FIELDS if deciding}
    return Receipt(
        time=time or now(),
        id=task.id,
        status=status,
        reason=_reason(status, attempts, deciding),
        repo=task.repo,
        base=task.base,
        committed_base=task.committed_base,
        uncommitted=task.uncommitted,
        message=task.message,
        scope=task.scope,
        transport_commit=passed.transport_commit if passed else None,
        changed_paths=passed.changed_paths if passed else (),
        left_out=passed.left_out if passed else (),
        transport_created=passed is not None,
        exact_restore=not passed and not any(attempt.workspace for attempt in attempts),
        workspace=passed.workspace if passed else None,
        canonical_unchanged=all(attempt.canonical_unchanged for attempt in attempts),
        model_receipt_status=ran.model_receipt_status if ran else "not-observable",
        usage=summed([attempt.usage for attempt in attempts]),
        warnings=tuple(dict.fromkeys(warnings)),
        attempts=tuple(attempts),
        **proof,
    )


def _reason(status: Status, attempts: Sequence[Attempt], deciding: Attempt | None) -> str:
    if status == "host-fallback-authorized":
        idle = any(attempt.word == NO_CHANGE for attempt in attempts)
        cause = "no change was made" if idle else "every candidate was unavailable"
        return f"{cause}, so the caller may do the work itself"
    return f"{deciding.profile}: {deciding.reason}" if deciding else "it was interrupted"
