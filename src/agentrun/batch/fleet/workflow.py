"""The workflow of one task. What goes in and out of it is in its history, so it holds no text."""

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
#: How often an attempt is begun before its task fails. A verdict, good or bad, is never retried.
TRIES = 3
_LONGEST_ATTEMPT = timedelta(days=7)


@dataclass(frozen=True)
class Assignment:
    batch: str
    id: str
    agents: list[str]
    #: As the submitter has it. A worker may know it under another name.
    artifacts: str
    heartbeat_timeout_s: float


@dataclass(frozen=True)
class Step:
    assignment: Assignment
    number: int


@dataclass(frozen=True)
class StepResult:
    """Of a step: the name of its parcel, or why there is none."""

    verdict: str
    stops_chain: bool
    parcel: str = ""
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
            outcomes.append(await _perform(Step(assignment, len(outcomes))))
            attempts.append(outcomes[-1].as_attempt(agent))
        return outcomes


async def _perform(step: Step) -> StepResult:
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
        told = isinstance(error.cause, ApplicationError)
        cause = getattr(error.cause, "message", "") if told else "its worker went silent"
        return StepResult("failed", True, trouble=f"given up after {TRIES} tries: {cause}")
