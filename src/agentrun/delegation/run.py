"""Runs a task with each of its candidates in turn on this machine, and saves the receipt."""

import time
from collections.abc import Callable, Sequence

from agentrun.delegation.attempt.run import run_attempt
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.fallback import NextStep, conclude, step_of, waiting_for
from agentrun.delegation.follow_up import original_attempt
from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.storage.records import Record
from agentrun.delegation.storage.terms import save_terms
from agentrun.delegation.task import Task
from agentrun.errors import reject_os_error
from agentrun.events import Notice
from agentrun.loading.observers import observing

#: `run_delegation`, or a replacement such as the fleet's.
DelegationRunner = Callable[[Task, DelegationContext], Receipt]
_POLL_S = 0.1


def run_delegation(
    task: Task, context: DelegationContext, earlier: Sequence[Attempt] = (), *, waits: bool = True
) -> Receipt:
    """Run a delegation, continuing after the `earlier` attempts.

    The context's output gets the task's warnings and each attempt's events, but not the receipt.
    Without `waits`, it ends as interrupted where it would wait for a quota.
    """
    record = Record(task.id, context.environ)
    attempts, original = list(earlier), original_attempt(task, context.environ)
    fix = "free some disk space, then run `agentrun gc` to save what is there"
    saving = reject_os_error(f"cannot write to {record.folder}", fix=fix)
    with observing(delegation=task.id), record.held(), saving:
        record.begin(task)
        save_terms(record.folder, task, context)
        for message in task.warnings:
            context.emit(Notice(message=message))
        while (step := step_of(task, attempts)).candidate and not context.stopping:
            if time.time() >= (step.not_before or 0):
                attempts.append(run_attempt(task, step.candidate, context, attempts, original))
            elif waits:
                _wait(step, context)
            else:
                break
        record.save(receipt := conclude(task, attempts))
    return receipt


def _wait(step: NextStep, context: DelegationContext) -> None:
    context.emit(Notice(message=waiting_for(step)))
    while time.time() < (step.not_before or 0) and not context.stopping:
        time.sleep(_POLL_S)
