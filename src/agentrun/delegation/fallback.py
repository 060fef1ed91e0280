"""The fallback policy: which agent to try next and when, and the overall result. It does no I/O."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from agentrun._base.times import seconds
from agentrun.delegation.receipt import NO_CHANGE, Attempt, Receipt, Status, summed
from agentrun.delegation.task import Task
from agentrun.events import ReceiptStatus, now

#: How many attempts may follow a wait for a quota.
MAX_WAITS = 100
_PROOF_FIELDS = ("proof", "proof_reason", "proof_files", "tests")


class NextStep(NamedTuple):
    """The next agent to try, or the final status. Exactly one is set."""

    candidate: str | None = None
    status: Status | None = None
    #: The Unix time at which the candidate's quota resets, if it must be waited for.
    not_before: float | None = None


def next_step(attempts: Sequence[Attempt], agents: Sequence[str], wait_s: float = 0) -> NextStep:
    """Decide what follows the attempts so far. The first ones are in the order of `agents`.

    After those, each follows a wait for a quota. `wait_s` is the most that the waits may add up to.
    """
    last = attempts[-1] if attempts else None
    if last and (last.verdict == "pass" or last.verdict == "unchanged"):
        return NextStep(status=last.verdict)
    if last and last.verdict == "interrupted":
        return NextStep(status="interrupted")
    if not (last and last.stops_chain):
        if len(attempts) < len(agents):
            return NextStep(candidate=agents[len(attempts)])
        if wait_s and len(attempts) < len(agents) + MAX_WAITS:
            resets = [_earliest_reset(attempts[:n]) for n in range(len(agents), len(attempts) + 1)]
            if (reset := resets[-1]) and sum(each.wait_s for each in resets if each) <= wait_s:
                return NextStep(candidate=reset.candidate, not_before=reset.time)
    failed = any(attempt.verdict == "failed" for attempt in attempts)
    return NextStep(status="failed" if failed else "host-fallback-authorized")


def step_of(task: Task, attempts: Sequence[Attempt]) -> NextStep:
    return next_step(attempts, task.agents, task.wait_for_quota)


def waiting_for(step: NextStep) -> str:
    until = datetime.fromtimestamp(step.not_before or 0, UTC)
    return f"waiting for the quota of {step.candidate} until {until:%Y-%m-%d %H:%M:%S} UTC"


class _Reset(NamedTuple):
    time: float
    candidate: str
    #: From the end of the last attempt.
    wait_s: float


def _earliest_reset(attempts: Sequence[Attempt]) -> _Reset | None:
    """Among the candidates whose last attempt ended on a quota with a known reset."""
    resets = [
        (_ended(attempt) + attempt.retry_after_s, name)
        for name, attempt in {attempt.profile: attempt for attempt in attempts}.items()
        if attempt.failure == "quota" and attempt.retry_after_s is not None
    ]
    if not resets:
        return None
    time, name = min(resets, key=lambda reset: reset[0])
    return _Reset(time, name, max(0, round(time - _ended(attempts[-1]), 3)))


def _ended(attempt: Attempt) -> float:
    return seconds(attempt.started) + attempt.duration_ms / 1000


def conclude(task: Task, attempts: Sequence[Attempt], time: str | None = None) -> Receipt:
    """Build the receipt. If an agent was still to be tried, the status is `interrupted`."""
    step = step_of(task, attempts)
    status = step.status or "interrupted"
    passed = attempts[-1] if status == "pass" else None
    warnings = [*task.warnings, *(text for attempt in attempts for text in attempt.warnings)]
    deciding = next((attempt for attempt in reversed(attempts) if attempt.verdict == status), None)
    proof = {name: getattr(deciding, name) for name in _PROOF_FIELDS if deciding}
    reason = _reason(status, attempts, deciding)
    if step.not_before:
        reason = f"it stopped while {waiting_for(step)}"
    elif task.wait_for_quota and status in ("failed", "host-fallback-authorized"):
        warnings += _why_not_waiting(attempts)
    return Receipt(
        time=time or now(),
        id=task.id,
        status=status,
        reason=reason,
        repo=task.repo,
        base=task.base,
        committed_base=task.committed_base,
        uncommitted=task.uncommitted,
        message=passed.message or task.message if passed else task.message,
        scope=task.scope,
        transport_commit=passed.transport_commit if passed else None,
        changed_paths=passed.changed_paths if passed else (),
        left_out=passed.left_out if passed else (),
        transport_created=passed is not None,
        exact_restore=not passed and not any(attempt.workspace for attempt in attempts),
        workspace=passed.workspace if passed else None,
        canonical_unchanged=all(attempt.canonical_unchanged for attempt in attempts),
        model_receipt_status=_model_status(attempts),
        usage=summed([attempt.usage for attempt in attempts]),
        warnings=tuple(dict.fromkeys(warnings)),
        continues=task.continues,
        first_id=task.first_id,
        credits=passed.credits if passed else (),
        attempts=tuple(attempts),
        **proof,
    )


def _model_status(attempts: Sequence[Attempt]) -> ReceiptStatus:
    """That of the last agent that ran. It is `verified` only if that of the earlier work is too."""
    ran = next((attempt for attempt in reversed(attempts) if attempt.events), None)
    seen = {credit.model_receipt_status for credit in ran.credits} if ran else {"not-observable"}
    return next((each for each in ("mismatch", "not-observable") if each in seen), "verified")


def _why_not_waiting(attempts: Sequence[Attempt]) -> list[str]:
    if attempts[-1].stops_chain:
        return []
    return [
        f"{name} was not waited for: its model service named no reset"
        if attempt.retry_after_s is None
        else f"{name} was not waited for: its reset is beyond what --wait-for-quota allows"
        for name, attempt in {attempt.profile: attempt for attempt in attempts}.items()
        if attempt.failure == "quota"
    ]


def _reason(status: Status, attempts: Sequence[Attempt], deciding: Attempt | None) -> str:
    if status == "host-fallback-authorized":
        idle = any(attempt.word == NO_CHANGE for attempt in attempts)
        cause = "no change was made" if idle else "every candidate was unavailable"
        return f"{cause}, so the caller may do the work itself"
    return f"{deciding.profile}: {deciding.reason}" if deciding else "it was interrupted"
