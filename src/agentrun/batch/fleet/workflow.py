"""The workflow of one task. Temporal stores its inputs and outputs, so they have no user text."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import cast

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from agentrun.delegation.fallback import next_step
from agentrun.delegation.receipt import Attempt, Verdict

WORKFLOW, ACTIVITY = "agentrun.task", "agentrun.attempt"
#: The memo with the candidate whose quota a workflow waits for, and the Unix time of its reset.
WAITING = "waiting"
#: How many times an attempt is started before its task fails. A verdict is never retried.
TRIES = 3
_LONGEST_ATTEMPT = timedelta(days=7)


@dataclass(frozen=True)
class Assignment:
    batch: str
    id: str
    agents: list[str]
    #: The artifacts' location as the submitter sees it. A worker may override it.
    artifacts: str
    heartbeat_timeout_s: float
    wait_for_quota_s: float = 0


@dataclass(frozen=True)
class Step:
    assignment: Assignment
    number: int
    #: Older workflows leave it to `number`.
    agent: str = ""


@dataclass(frozen=True)
class StepResult:
    """A step's verdict. The field names are part of stored workflow histories."""

    verdict: str
    stops_chain: bool
    #: The name of the attempt's archive.
    parcel: str = ""
    #: Why there is no archive.
    trouble: str = ""
    agent: str = ""
    #: These give the reset of a quota that ended the attempt.
    started: str = ""
    duration_ms: int = 0
    quota_resets_in_s: float | None = None

    @classmethod
    def of(cls, attempt: Attempt, archive: str) -> "StepResult":
        return cls(
            attempt.verdict,
            attempt.stops_chain,
            archive,
            agent=attempt.profile,
            started=attempt.started,
            duration_ms=attempt.duration_ms,
            quota_resets_in_s=attempt.retry_after_s if attempt.failure == "quota" else None,
        )

    def as_attempt(self, agent: str) -> Attempt:
        quota = None if self.quota_resets_in_s is None else "quota"
        return Attempt(
            profile=agent,
            verdict=cast(Verdict, self.verdict),
            reason=self.trouble,
            failure="worker" if self.trouble else quota,
            stops_chain=self.stops_chain,
            started=self.started,
            duration_ms=self.duration_ms,
            retry_after_s=self.quota_resets_in_s,
        )


@workflow.defn(name=WORKFLOW)
class Delegation:
    @workflow.run
    async def run(self, assignment: Assignment) -> list[StepResult]:
        outcomes: list[StepResult] = []
        attempts: list[Attempt] = []
        agents, wait_s = assignment.agents, assignment.wait_for_quota_s
        while agent := (step := next_step(attempts, agents, wait_s)).candidate:
            if step.not_before and (left := step.not_before - workflow.time()) > 0:
                workflow.upsert_memo({WAITING: [agent, step.not_before]})
                await workflow.sleep(left)
                workflow.upsert_memo({WAITING: []})
            outcomes.append(await _run_step(Step(assignment, len(outcomes), agent)))
            attempts.append(outcomes[-1].as_attempt(agent))
        return outcomes


async def _run_step(step: Step) -> StepResult:
    activity = workflow.start_activity(
        ACTIVITY,
        step,
        result_type=StepResult,
        start_to_close_timeout=_LONGEST_ATTEMPT,
        heartbeat_timeout=timedelta(seconds=step.assignment.heartbeat_timeout_s),
        retry_policy=RetryPolicy(initial_interval=timedelta(seconds=2), maximum_attempts=TRIES),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    try:
        # Unshielded, an attempt that ends just then would swallow the request to cancel.
        return cast(StepResult, await asyncio.shield(activity))
    except asyncio.CancelledError:
        activity.cancel()
        await asyncio.gather(activity, return_exceptions=True)
        raise
    except ActivityError as error:
        cause = "its worker stopped responding"
        if isinstance(error.cause, ApplicationError):
            cause = error.cause.message
        trouble = f"given up after {TRIES} tries: {cause}"
        return StepResult("failed", True, trouble=trouble, agent=step.agent)
