"""Asks providers for their questions to people. The ledger itself stores no answer's text."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from agentrun.errors import Rejected
from agentrun.plugin.provider import Provider
from agentrun.work import registry
from agentrun.work.model import AskedQuestion, Execution
from agentrun.work.storage.store import LedgerStore


def questions_of(store: LedgerStore, executions: Iterable[Execution]) -> Iterator[AskedQuestion]:
    """Yield each question that waits or was decided."""
    load = cache(_provider)
    for execution in executions:
        if not (provider := load(execution.provider)):
            continue
        for dispatch in execution.dispatches:
            with registry.calling(execution.provider):
                question = provider.question(store.folder(execution, dispatch.number).turn)
            if question and (question.decision or not dispatch.closed):
                yield AskedQuestion(
                    **vars(question), work_id=execution.work_id, execution_id=execution.id
                )


def _provider(name: str) -> Provider | None:
    """A provider that is gone or broken makes its Executions `unknown`, which reports it."""
    with suppress(Rejected):
        return registry.load(name, "approve")
    return None
