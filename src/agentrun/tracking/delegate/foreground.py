"""`agentrun delegate --work ID --key K`: the caller's own process is the runner."""

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.run import DelegationRunner
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.events import Notice
from agentrun.loading.observers import observing
from agentrun.options.values import Options
from agentrun.plugin.provider import Job, Rejected, Report
from agentrun.tracking.delegate import recording
from agentrun.work import Execution, Ledger

_POLL_S = 0.2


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
        receipts.append(recording.record(job, task, context, runner))
        return recording.report(receipts[0])

    with observing(delegation=task.id), Ledger() as ledger:
        work = options.work
        if work is None:
            work = ledger.create(task.message.partition("\n")[0][:200], key=options.key).id
        try:
            execution = ledger.start_here(
                work,
                recording.PROVIDER,
                body,
                plan=recording.plan_of(task),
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
    receipt = recording.receipt_of(ledger.turn(execution))
    if execution.projection.outcome in (None, "cancelled"):
        cause = f"Execution {execution.id} has this key, and was interrupted"
        raise Rejected(cause, fix="add --rerun to start again")
    if not receipt:
        raise Rejected(f"Execution {execution.id} has this key, but no receipt; use another key")
    return receipt
