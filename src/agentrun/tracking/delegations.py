"""Runs a delegation, which is recorded in the ledger if it has the option `work` or `key`."""

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.run import DelegationRunner, run_delegation
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected
from agentrun.options.values import Options


def check_ledger_options(options: Options) -> None:
    """Reject what the ledger would not accept. Nothing is recorded."""
    if options.rerun and options.key is None:
        raise Rejected("--rerun needs the key of the delegation to run again", fix="add --key")
    if options.work is not None:
        from agentrun.work import Ledger

        with Ledger() as ledger:  # a key may name a delegation of a Work that is now completed
            (ledger.require_open if options.key is None else ledger.show)(options.work)


def run_and_record(
    request: DelegationRequest,
    task: Task,
    context: DelegationContext,
    options: Options,
    runner: DelegationRunner = run_delegation,
) -> Receipt:
    """If the key was used before, return that delegation's receipt and start nothing."""
    if options.work is None and options.key is None:
        return runner(task, context)
    from agentrun.tracking.delegate_recording import run_recorded

    return run_recorded(request, task, context, options, runner)
