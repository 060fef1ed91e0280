"""Verified delegation from Python. Callbacks run on the caller's thread."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple, Unpack

from agentrun._base.cancel import Cancel, Flag
from agentrun.api.background import pass_on_stderr
from agentrun.api.blocking import run_with_callbacks
from agentrun.api.keywords import Path, RunOptions
from agentrun.delegation import apply as applying
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import plan
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.request import read_order
from agentrun.delegation.run import DelegationRunner, run_delegation
from agentrun.delegation.storage import records
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected
from agentrun.events import Event
from agentrun.runner.inputs.files import prompt_in_file
from agentrun.runner.output.outbox import Output


class DelegateOptions(RunOptions, total=False):
    """Each is the flag of the same name. `cwd`, `resume` and `raw` are not for a delegation."""

    repo: Path | None
    base: str | None
    scope: Sequence[str] | None
    check: Sequence[str] | None
    setup: Sequence[str] | None
    setup_allow_host: Sequence[str] | None
    copy: Sequence[Path] | None
    check_timeout: float | None
    repair: int | None
    allow_no_change: bool | None
    message: str | None


class LedgerEntry(NamedTuple):
    """How a delegation is entered in the ledger. With neither `work` nor `key` it is not."""

    work: str | None = None
    key: str | None = None
    rerun: bool = False
    #: What runs as the dispatch.
    carrier: DelegationRunner = run_delegation

    def check(self) -> None:
        """Raises `Rejected` if the ledger could not take it. Records nothing."""
        if self.rerun and self.key is None:
            raise Rejected("--rerun needs the key of the delegation to run again; add --key")
        if self.work is not None:
            from agentrun.work import Ledger

            with Ledger() as ledger:  # a key may name a delegation of a Work since completed
                (ledger.require_open if self.key is None else ledger.show)(self.work)


def delegate(
    agents: str | Sequence[str],
    prompt: str | None = None,
    *,
    prompt_file: Path | None = None,
    key: str | None = None,
    rerun: bool = False,
    on_event: Callable[[Event], object] | None = None,
    on_stderr: Callable[[bytes], object] = pass_on_stderr,
    cancel: Flag | None = None,
    **options: Unpack[DelegateOptions],
) -> Receipt:
    """Give the task to each agent in turn until one's change passes, and return the receipt.

    A delegation that fails is a receipt like any other. Raises `Rejected` for a request that
    cannot be carried out. `on_event` gets each attempt's events, and the receipt last.
    """
    if (prompt is None) == (prompt_file is None):
        raise Rejected("a delegation takes either a prompt or a prompt_file; give one")
    text = prompt_in_file(os.fspath(prompt_file or "")) if prompt is None else prompt
    entry = LedgerEntry(options.pop("work", None), key, rerun)
    entry.check()
    order, variables = read_order(text, {**options, "agents": agents}, os.getcwd())

    def job(output: Output, cancel: Cancel) -> Receipt:
        host = DelegationContext(variables=variables, output=output, cancel=cancel)
        receipt = run_and_record(order, plan(order, host), host, entry)
        host.emit(receipt)
        return receipt

    return run_with_callbacks(job, on_event, on_stderr, cancel)


def show(id: str) -> Receipt:
    """The receipt of a delegation. The start of its id is enough."""
    return records.find(id, os.environ).require_receipt()


def apply(id: str, *, branch: str | None = None, repo: Path | None = None) -> str:
    """Create a branch at the delegation's transport commit, and return the branch's name."""
    clone = None if repo is None else os.fspath(repo)
    return applying.apply(records.find(id, os.environ), os.environ, branch, clone)


def run_and_record(
    order: DelegationRequest, task: Task, host: DelegationContext, entry: LedgerEntry
) -> Receipt:
    """Where the key was used before, the receipt is that delegation's, and nothing starts."""
    if entry == LedgerEntry():
        return run_delegation(task, host)
    from agentrun.work.registry import recorder

    receipt: Receipt = recorder("delegate")(order, task, host, entry)
    return receipt
