"""Finds the tasks of a batch that wait for a quota. Meanwhile their receipt is `interrupted`."""

from collections.abc import Mapping
from contextlib import suppress

from agentrun.delegation.fallback import NextStep, step_of
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected
from agentrun.history.batches import batch_records


def quota_wait(record: Record, receipt: Receipt) -> NextStep | None:
    """The wait at which the delegation has stopped, if it has."""
    task = record.task() if receipt.status == "interrupted" else None
    return step if task and (step := step_of(task, receipt.attempts)).not_before else None


def current_wait(record: Record, receipt: Receipt, environ: Mapping[str, str]) -> NextStep | None:
    """The same, but only while a batch runs that will go on with it."""
    if step := quota_wait(record, receipt):
        for batch in batch_records(environ):
            with suppress(Rejected):
                if batch.running and record.id in batch.note().delegations:
                    return step
    return None
