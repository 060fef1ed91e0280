"""Verified delegation from Python. Callbacks run on the caller's thread."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, Unpack, overload

from agentrun._base.cancel import Cancel, Flag
from agentrun.api.jobs import observing_rejections, prompt_text
from agentrun.api.keywords import DelegateOptions, Path
from agentrun.delegation import apply as applying
from agentrun.delegation.apply_files import apply_to_files, require_no_branch_options
from agentrun.delegation.plan import plan
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.request import new_request, resolve_terms
from agentrun.delegation.storage import records
from agentrun.delegation.verify.plan import plan_verification
from agentrun.delegation.verify.run import run_verification
from agentrun.events import Event
from agentrun.loading.observers import observing
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from agentrun.runner.background import pass_on_stderr, run_with_callbacks
from agentrun.runner.output.outbox import Output
from agentrun.tracking.delegations import check_ledger_options, run_and_record


@observing_rejections()
def delegate(
    agents: str | Sequence[str] | None = None,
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

    A failed delegation also returns a receipt. Raises `Rejected` for an invalid request. `on_event`
    gets each attempt's events, and the receipt last.
    """
    given = Options.parse({**options, "agents": agents, "key": key, "rerun": rerun}, "delegate")
    check_ledger_options(given)
    settings, text = load_settings(given.config), prompt_text(prompt, prompt_file)
    request, idle = new_request(
        text,
        resolve_terms(given, settings),
        settings,
        os.getcwd(),
        from_file=prompt is None,
        given=given,
    )

    @observing()
    def job(output: Output, cancel: Cancel) -> Receipt:
        context = replace(idle, output=output, cancel=cancel)
        receipt = run_and_record(request, plan(request, context), context, given)
        context.emit(receipt)
        return receipt

    return run_with_callbacks(job, on_event, on_stderr, cancel)


@observing_rejections()
def verify(
    name: str,
    *,
    attempt: int | None = None,
    on_event: Callable[[Event], object] | None = None,
    cancel: Flag | None = None,
    **options: Unpack[DelegateOptions],
) -> Receipt:
    """Check a change that exists, and return a new receipt. No agent runs.

    With `base`, `name` is a commit. Without it, `name` is the id of a delegation, whose saved
    attempt is checked with the options that it had, except those given here.
    """
    found, idle = plan_verification(name, Options.parse(options, "delegate"), attempt)

    @observing()
    def job(output: Output, cancel: Cancel) -> Receipt:
        context = replace(idle, output=output, cancel=cancel)
        context.emit(receipt := run_verification(found, context))
        return receipt

    return run_with_callbacks(job, on_event, pass_on_stderr, cancel)


def show(id: str) -> Receipt:
    """Return a delegation's receipt. A unique prefix of its id is enough."""
    return records.find(id, os.environ).require_receipt()


@overload
def apply(
    id: str,
    *,
    branch: str | None = None,
    repo: Path | None = None,
    sign: bool = False,
    working_tree: Literal[False] = False,
) -> str: ...
@overload
def apply(id: str, *, repo: Path | None = None, working_tree: Literal[True]) -> tuple[str, ...]: ...
def apply(
    id: str,
    *,
    branch: str | None = None,
    repo: Path | None = None,
    sign: bool = False,
    working_tree: bool = False,
) -> str | tuple[str, ...]:
    """Create a branch at the delegation's transport commit, and return the branch's name.

    With `working_tree`, put the change into the files instead, and return the paths that changed.
    A conflict raises `Rejected`, and changes nothing.
    """
    record, clone = records.find(id, os.environ), None if repo is None else os.fspath(repo)
    if working_tree:
        require_no_branch_options(branch, sign)
        return apply_to_files(record, os.environ, clone)
    return applying.apply(record, os.environ, branch, clone, sign=sign)
