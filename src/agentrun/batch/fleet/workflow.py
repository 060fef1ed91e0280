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


@dataclass(frozen=True)
class Step:
    assignment: Assignment
    number: int


@dataclass(frozen=True)
class StepResult:
    """A step's verdict. The field names are part of stored workflow histories."""

    verdict: str
    stops_chain: bool
    #: The name of the attempt's archive.
    parcel: str = ""
    #: Why there is no archive.
    trouble: str = ""

    def as_attempt(self, agent: str) -> Attempt:
        return Attempt(
            profile=agent,
            verdict=cast(Verdict, self.verdict),
            reason=self.trouble,
            failure="worker" if self.trouble else None,
            stops_chain=self.stops_chain,
        )


@workflow.defn(name=WORKFLOW)
class Delegation:
    @workflow.run
    async def run(self, assignment: Assignment) -> list[StepResult]:
        outcomes: list[StepResult] = []
        attempts: list[Attempt] = []
        while agent := next_step(attempts, assignment.agents).candidate:
            outcomes.append(await _run_step(Step(assignment, len(outcomes))))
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
        return StepResult("failed", True, trouble=f"given up after {TRIES} tries: {cause}")
