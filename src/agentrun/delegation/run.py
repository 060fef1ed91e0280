"""Runs a task with each of its candidates in turn on this machine, and saves the receipt."""

from collections.abc import Callable, Sequence

from agentrun.delegation.attempt.run import run_attempt
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.fallback import conclude, next_step
from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.storage.records import Record
from agentrun.delegation.storage.terms import save_terms
from agentrun.delegation.task import Task
from agentrun.errors import reject_os_error
from agentrun.events import Notice
from agentrun.loading.observers import observing

#: `run_delegation`, or a replacement such as the fleet's.
DelegationRunner = Callable[[Task, DelegationContext], Receipt]


def run_delegation(
    task: Task, context: DelegationContext, earlier: Sequence[Attempt] = ()
) -> Receipt:
    """Run a delegation, continuing after the `earlier` attempts.

    The context's output gets the task's warnings and each attempt's events, but not the receipt.
    """
    record = Record(task.id, context.environ)
    attempts = list(earlier)
    fix = "free some disk space, then run `agentrun gc` to save what is there"
    saving = reject_os_error(f"cannot write to {record.folder}", fix=fix)
    with observing(delegation=task.id), record.held(), saving:
        record.begin(task)
        save_terms(record.folder, task, context)
        for message in task.warnings:
            context.emit(Notice(message=message))
        while (name := next_step(attempts, task.agents).candidate) and not context.stopping:
            attempts.append(run_attempt(task, name, context))
        record.save(receipt := conclude(task, attempts))
    return receipt
