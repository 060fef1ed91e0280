"""`agentrun delegate --work ID --key K`: the caller's own process is the runner."""

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.run import DelegationRunner
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.events import Notice
from agentrun.options.values import Options
from agentrun.plugin.provider import Job, Rejected, Report
from agentrun.tracking.delegate import recording
from agentrun.work import Execution, Ledger

_LOOK_S = 0.2


def run_recorded(
    request: DelegationRequest,
    task: Task,
    context: DelegationContext,
    options: Options,
    runner: DelegationRunner,
) -> Receipt:
    """A key compares the order and not the task, so it holds after HEAD has moved on."""
    made: list[Receipt] = []

    def body(job: Job) -> Report:
        made.append(recording.record(job, task, context, runner))
        return recording.report(made[0])

    with Ledger() as ledger:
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
            if not made:
                raise
            context.emit(Notice(message=f"the outcome is not in the ledger: {error}"))
        return made[0] if made else _earlier(ledger, execution, context)


def _earlier(ledger: Ledger, execution: Execution, context: DelegationContext) -> Receipt:
    """The receipt of the delegation that had the key first, once that has ended."""
    while execution.projection.phase == "active":
        if context.stopping:
            raise Rejected(f"Execution {execution.id} has this key, and still runs; wait for it")
        execution = ledger.wait(execution.id, timeout=_LOOK_S)
    receipt = recording.receipt_of(ledger.turn(execution))
    if execution.projection.outcome in (None, "cancelled"):
        raise Rejected(
            f"Execution {execution.id} has this key, and was interrupted; add --rerun to start anew"
        )
    if not receipt:
        raise Rejected(f"Execution {execution.id} has this key, but no receipt; use another key")
    return receipt
