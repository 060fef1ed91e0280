"""Records one delegation as a dispatch, in a detached runner or in the caller's process.

The ledger gets its status and refs, and none of its text.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentrun._base.sanitize import one_line
from agentrun.delegation.context import DelegationContext, Progress
from agentrun.delegation.fallback import waiting_for
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.run import DelegationRunner, run_delegation
from agentrun.delegation.storage.records import Record
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.events import Notice
from agentrun.history.waiting import quota_wait
from agentrun.loading.observers import observing
from agentrun.options.values import Options
from agentrun.plugin.provider import (
    Job,
    Plan,
    Ref,
    Rejected,
    Report,
    State,
    Turn,
    read_note,
    write_note,
)
from agentrun.views.receipts import DelegationLines, summary
from agentrun.work import Execution, Ledger

PROVIDER = "delegate"
_POLL_S = 0.2
_STATES: dict[str, State] = {
    "pass": "succeeded",
    "unchanged": "succeeded",
    "interrupted": "cancelled",
}


def plan_of(task: Task) -> Plan:
    return Plan(one_line(", ".join(task.agents))[:100], [Ref.of_folder(PROVIDER, task.repo)])


def record(
    job: Job, task: Task, context: DelegationContext, runner: DelegationRunner = run_delegation
) -> Receipt:
    lines = DelegationLines()

    def log_progress(progress: Progress) -> None:
        context.on_progress(progress)
        with suppress(OSError):
            job.say(str(lines.of(progress)))

    write_note(job.folder / "receipt-id.json", task.id)
    job.attach(Ref("RunRef", PROVIDER, task.id, metadata={"base": task.base}))
    context.cancel.add_flag(job.cancelled)
    receipt = runner(task, replace(context, on_progress=log_progress))
    with suppress(OSError):
        job.say("\n".join(["", *summary(receipt)]))
    return receipt


def receipt_of(turn: Turn) -> Receipt | None:
    id = read_note(turn.folder / "receipt-id.json")
    return Record(id, os.environ).receipt() if id else None


def report(receipt: Receipt) -> Report:
    """The detail is not the receipt's reason, which may quote an agent or a command."""
    refs = [Ref.of_file(PROVIDER, (stored := Record(receipt.id, os.environ)).receipt_file)]
    if receipt.workspace:
        refs.append(Ref.of_folder(PROVIDER, receipt.workspace))
    if (passed := receipt.passed) and passed.transport_commit and passed.bundle:
        bundle = Ref.of_file("git", Path(passed.bundle), kind="transport commit")
        refs.append(replace(bundle, native_id=passed.transport_commit))
    state = _STATES.get(receipt.status, "failed")
    kinds = dict.fromkeys(each.failure for each in receipt.attempts if each.failure)
    why = f" ({', '.join(kinds)})" if kinds and state == "failed" else ""
    if wait := quota_wait(stored, receipt):
        return Report(state, f"it stopped while {waiting_for(wait)}", refs)
    return Report(state, receipt.status + why, refs)


def run_recorded(
    request: DelegationRequest,
    task: Task,
    context: DelegationContext,
    options: Options,
    runner: DelegationRunner,
) -> Receipt:
    """Run and record a delegation. A key compares the request, so a new HEAD does not matter."""
    receipts: list[Receipt] = []

    def body(job: Job) -> Report:
        receipts.append(record(job, task, context, runner))
        return report(receipts[0])

    with observing(delegation=task.id), Ledger() as ledger:
        work = options.work
        if work is None:
            work = ledger.create(task.message.partition("\n")[0][:200], key=options.key).id
        try:
            execution = ledger.start_here(
                work,
                PROVIDER,
                body,
                plan=plan_of(task),
                request=request.identity(),
                key=options.key,
                rerun=options.rerun,
            )
        except Rejected as error:
            if not receipts:
                raise
            context.emit(Notice(message=f"the outcome is not in the ledger: {error}"))
        return receipts[0] if receipts else _earlier(ledger, execution, context)


def _earlier(ledger: Ledger, execution: Execution, context: DelegationContext) -> Receipt:
    """The receipt of the delegation that had the key first, once that has ended."""
    while execution.projection.phase == "active":
        if context.stopping:
            raise Rejected(f"Execution {execution.id} has this key, and still runs; wait for it")
        execution = ledger.wait(execution.id, timeout=_POLL_S)
    receipt = receipt_of(ledger.turn(execution))
    if execution.projection.outcome in (None, "cancelled"):
        cause = f"Execution {execution.id} has this key, and was interrupted"
        raise Rejected(cause, fix="add --rerun to start again")
    if not receipt:
        raise Rejected(f"Execution {execution.id} has this key, but no receipt; use another key")
    return receipt
