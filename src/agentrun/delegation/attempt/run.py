"""Makes one candidate's attempt at a task in a new folder, and records its result.

A workspace is removed only after its change has been saved as a patch.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from agentrun.delegation.attempt.agent_runs import rejection
from agentrun.delegation.attempt.earlier_work import EarlierWork, earlier_work
from agentrun.delegation.attempt.runner import AttemptRunner
from agentrun.delegation.attempt.verdict import (
    INTERRUPTED,
    UNAVAILABLE,
)
from agentrun.delegation.candidate import load_candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.disarm import disarm
from agentrun.delegation.proof import hidden
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.storage import records
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.workspace import clear
from agentrun.errors import Rejected
from agentrun.events import now


def run_attempt(
    task: Task,
    candidate: str,
    context: DelegationContext,
    attempts: Sequence[Attempt] = (),
    original: Attempt | None = None,
) -> Attempt:
    """Make one attempt. Failures are in the verdict; only an unusable state dir raises.

    It may build on the delegation's earlier `attempts`, and a follow-up on the `original` one.
    Each call works in a folder of its own, so it is safe to repeat. A task that was planned on
    another machine needs a local `repo` that has its base. The calling thread must stay alive.
    """
    record = records.Record(task.id, context.environ)
    started, clock = now(), time.monotonic()
    with record.held():
        record.begin(task)
        folder = record.new_attempt()
        context.report_progress("attempt", candidate)
        earlier = earlier_work(task, candidate, attempts, original)
        done = _run_if_available(task, candidate, folder, context, earlier)
        elapsed_ms = round((time.monotonic() - clock) * 1000)
        done = replace(done, started=started, duration_ms=elapsed_ms, folder=folder)
        if done.workspace:
            disarm(done.workspace)
        with suppress(OSError):  # the caller still learns where the work is
            # In this order, or `gc` could take a half-removed workspace for the agent's work.
            records.save_attempt(done)
            clear(folder, keep_workspace=bool(done.workspace))
    context.report_progress("attempt", f"{candidate}: {done.reason}", done.word)
    return done


def _run_if_available(
    task: Task, name: str, folder: str, context: DelegationContext, earlier: EarlierWork
) -> Attempt:
    candidate = None
    try:
        candidate = load_candidate(name, task, context)
        candidate.require_available(context)
        context = context.isolating_setup(task, candidate.options, candidate.redactor)
        if task.hidden_check:  # a fleet's agents were not known when the task was planned
            options, confined = candidate.options, candidate.confined
            hidden.require_sandbox_hides(options, (), context.environ, confined=confined)
    except Rejected as error:
        if context.stopping:
            return Attempt(profile=name, verdict="interrupted", reason=INTERRUPTED.reason)
        context.emit(rejection(error))
        exhausted = error.failure == "quota"
        return Attempt(
            profile=name,
            verdict="unavailable" if error.failure in UNAVAILABLE else "failed",
            reason=str(error),
            failure=error.failure or "rejected",
            runtime=candidate.runtime.name if candidate else None,
            retry_after_s=math.ceil(candidate.quota.seconds_left())
            if candidate and exhausted
            else None,
        )
    return AttemptRunner(task, candidate, folder, context, earlier).run()
