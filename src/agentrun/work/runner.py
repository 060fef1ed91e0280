"""Runs one dispatch in this process: claim it, do the work, record the report, unlock.

The claim is on disk before the work begins, so no crash can make a dispatch start twice.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from agentrun._base.locks import release
from agentrun.errors import Rejected
from agentrun.plugin.provider import Job, Ref, Report
from agentrun.work import registry
from agentrun.work.model import Execution
from agentrun.work.storage import changes, queries
from agentrun.work.storage.folders import Folder
from agentrun.work.storage.store import LedgerStore, unstarted

CANCEL_POLL_S = 0.1

Body = Callable[[Job], Report]


def run_dispatch(
    store: LedgerStore,
    execution: Execution,
    lock: int,
    body: Body,
    *,
    args: Sequence[str] = (),
    cwd: str | None = None,
) -> Execution:
    """Run `body` as the dispatch, then release `lock`.

    An exception from `body` is re-raised. Only `Rejected` is recorded as a failure: after any
    other, the state of the work is unknown.
    """
    try:
        with store.database.writing() as db:
            claimed = changes.claim(db, execution)
            execution = queries.execution(db, execution.id)
        if not claimed:
            return execution
        folder = store.folder(execution)
        if folder.cancel_request.exists():
            report = unstarted(execution, "cancelled", "before it started")
        else:
            report = _run(store, execution, body, tuple(args), cwd or os.getcwd())
        asked = report.state == "cancelled" and folder.cancel_request.exists()
        return store.record(execution, report, by_host=asked)
    finally:
        release(lock)


def _run(
    store: LedgerStore, execution: Execution, body: Body, args: tuple[str, ...], cwd: str
) -> Report:
    def attach(ref: Ref) -> None:
        with store.database.writing() as db:
            changes.discover(db, execution, [ref])

    folder = store.folder(execution)
    try:
        with _watch_for_cancel(folder) as cancelled:
            job = Job(**vars(folder.turn), args=args, cwd=cwd, cancelled=cancelled, attach=attach)
            return registry.require_report(body(job))
    except Rejected as error:
        folder.turn.say(f"agentrun: {error}")  # it may quote args, so it stays out of the ledger
        store.record(execution, unstarted(execution, "failed", "rejected; its log says why"))
        raise


@contextmanager
def _watch_for_cancel(folder: Folder) -> Iterator[threading.Event]:
    cancelled, over = threading.Event(), threading.Event()

    def watch() -> None:
        while not over.wait(CANCEL_POLL_S):
            if folder.cancel_request.exists():
                cancelled.set()
                return

    watcher = threading.Thread(target=watch, name="agentrun-cancel", daemon=True)
    watcher.start()
    try:
        yield cancelled
    finally:
        over.set()
        watcher.join()
