"""Serves a task queue until told to stop. Each attempt has a thread; the loop sends heartbeats.

A failure's message goes into the workflow's history, so it never contains an agent's text.
"""

import asyncio
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from agentrun._base.cancel import Cancel
from agentrun.batch.fleet.activity import AttemptActivity
from agentrun.batch.fleet.artifacts import ArtifactError
from agentrun.batch.fleet.workflow import ACTIVITY, Delegation, Step, StepResult
from agentrun.errors import Rejected

#: A request to cancel arrives with the reply to the next heartbeat.
_HEARTBEATS_PER_TIMEOUT = 6
_TICK_S = 0.1


async def serve(
    client: Client,
    task_queue: str,
    runner: AttemptActivity,
    jobs: int,
    drain_s: float,
    stop: Cancel,
) -> None:
    """Run attempts until `stop`. Running ones then get `drain_s`, or until a second `stop`."""
    logging.getLogger("temporalio").setLevel(logging.ERROR)  # `_Attempts` logs each failed try
    restrictions = SandboxRestrictions.default.with_passthrough_modules("agentrun")
    with ThreadPoolExecutor(jobs, "agentrun-attempt") as threads:
        attempts = _Attempts(runner, threads)
        worker = Worker(
            client,
            task_queue=task_queue,
            workflows=[Delegation],
            activities=[attempts.run],
            workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
            max_concurrent_activities=jobs,
            # Histories are short, and a cached workflow would wait for a worker that has died.
            max_cached_workflows=0,
            # Otherwise the worker that ran the workflow takes its attempt while others are idle.
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(days=7),
        )
        running = asyncio.create_task(worker.run())
        while not (stop.is_set() or running.done()):
            await asyncio.wait([running], timeout=_TICK_S)
        closing = asyncio.create_task(worker.shutdown())
        until = time.monotonic() + drain_s
        while not running.done():
            if stop.repeated or time.monotonic() >= until:
                attempts.ending.set()
            await asyncio.wait([running], timeout=_TICK_S)
        closing.cancel()
        await running


class _Attempts:
    def __init__(self, runner: AttemptActivity, threads: ThreadPoolExecutor) -> None:
        self._runner, self._threads = runner, threads
        self.ending = threading.Event()

    @activity.defn(name=ACTIVITY)
    async def run(self, step: Step) -> StepResult:
        cancel, loop = Cancel(self.ending), asyncio.get_running_loop()
        future = loop.run_in_executor(self._threads, self._runner.run, step, cancel)
        beat_s = step.assignment.heartbeat_timeout_s / _HEARTBEATS_PER_TIMEOUT
        while not future.done():
            activity.heartbeat()
            try:
                await asyncio.wait([future], timeout=beat_s)
            except asyncio.CancelledError:  # by the submitter, or the server gave this try up
                if not cancel.is_set():
                    cancel.set()
        try:
            outcome = future.result()
            if outcome.verdict != "interrupted":
                return outcome
            cause = "its worker was stopped"
        except (ArtifactError, Rejected) as error:
            cause = str(error)
        except Exception as error:
            self._runner.log(f"{step.assignment.id}: {error!r}")
            cause = f"its worker had an internal error ({type(error).__name__})"
        if activity.is_cancelled():
            raise asyncio.CancelledError
        self._runner.log(f"{step.assignment.id}: returned to the queue: {cause}")
        raise ApplicationError(cause)
