"""Operations on an existing Execution: wait, cancel, approve, abandon and read logs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agentrun.errors import Rejected
from agentrun.plugin.provider import Operation
from agentrun.work import registry
from agentrun.work.model import Execution, Projection
from agentrun.work.storage import changes, queries
from agentrun.work.storage.store import LedgerStore, unstarted

#: The operations that have no method of their own.
OTHER_OPERATIONS: tuple[Operation, ...] = ("send_input", "pause", "retry", "attach", "reconnect")


def wait(store: LedgerStore, execution: Execution, timeout: float | None) -> Execution:
    for _ in _polls(timeout):
        execution = store.refresh(store.read(execution.id))
        if execution.projection.phase != "active":
            break
    return execution


def cancel(store: LedgerStore, execution: Execution, timeout: float | None) -> Execution:
    provider = registry.load(execution.provider, "cancel")
    if execution.projection.outcome == "cancelled":
        return execution
    _require_live(execution)
    folder = store.folder(execution)
    folder.cancel_request.touch(0o600)
    for _ in _polls(timeout):
        with folder.without_runner() as vacant:
            current = store.read(execution.id)
            if current.latest.closed or current.latest.number != execution.latest.number:
                return current
            if not vacant:
                continue
            if current.latest.started:
                with registry.calling(current.provider):
                    report = registry.require_report(provider.cancel(store.folder(current).turn))
            else:
                report = unstarted(current, "cancelled", "before it started")
            if report.state == "unknown":
                folder.cancel_request.unlink(missing_ok=True)
                raise Rejected(
                    f"cannot cancel Execution {current.id}: nothing of it can be reached; "
                    f"close it with `agentrun execution abandon {current.id}`"
                )
            return store.record(current, report, by_host=report.state == "cancelled")
    return store.read(execution.id)


def decide(store: LedgerStore, execution: Execution, approved: bool, note: str) -> Execution:
    provider = registry.load(execution.provider, "approve")
    execution = _require_started(store, execution)
    turn = store.folder(execution).turn
    with registry.calling(execution.provider):
        report = registry.require_report(provider.approve(turn, approved, note))
    if report.state in ("active", "unknown"):  # not for us to write while a runner may live
        return store.refresh(store.read(execution.id))
    return store.record(execution, report, by_host=True)


def run_operation(
    store: LedgerStore, execution: Execution, operation: Operation, args: Sequence[str]
) -> Execution:
    if operation not in OTHER_OPERATIONS:
        raise Rejected(f"cannot call {operation!r}; use one of: {', '.join(OTHER_OPERATIONS)}")
    provider = registry.load(execution.provider, operation)
    execution = _require_started(store, execution)
    with registry.calling(execution.provider):
        provider.perform(store.folder(execution).turn, operation, args)
    return store.refresh(store.read(execution.id))


def abandon(store: LedgerStore, seen: Execution) -> Execution:
    """Close an unknown Execution as cancelled. Its freshness and actor mark it as unobserved."""
    with store.database.writing() as db:
        execution = queries.execution(db, seen.id)
        _require_live(execution)
        if execution.projection.phase != "unknown":
            raise Rejected(f"Execution {execution.id} is active; cancel it instead")
        given_up = Projection("terminal", "cancelled", False, "unreachable")
        changes.project(db, execution, given_up, "abandoned", by_host=True)
        return queries.execution(db, execution.id)


def logs(store: LedgerStore, execution: Execution, follow: bool) -> Iterator[tuple[int, bytes]]:
    if follow:
        registry.load(execution.provider, "stream")
    for dispatch in execution.dispatches:
        folder, offset = store.folder(execution, dispatch.number), 0
        for _ in _polls(None):
            more = follow and folder.has_runner()  # asked first, so that no last line is missed
            with suppress(FileNotFoundError), folder.turn.log.open("rb") as log:
                log.seek(offset)
                while chunk := log.read(1 << 16):
                    offset += len(chunk)
                    yield dispatch.number, chunk
            if not more:
                break


def _require_live(execution: Execution) -> None:
    if outcome := execution.projection.outcome:
        raise Rejected(f"Execution {execution.id} has already ended ({outcome})")


def _require_started(store: LedgerStore, execution: Execution) -> Execution:
    for _ in _polls(None):
        if execution.latest.started or execution.projection.phase != "active":
            break
        execution = store.refresh(store.read(execution.id))
    _require_live(execution)
    if not execution.latest.started:
        raise Rejected(f"Execution {execution.id} never started; start it again")
    return execution


def _polls(timeout: float | None) -> Iterator[None]:
    """Yields at once, then at growing intervals, and a last time at the deadline."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    pause = 0.01
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.25)
        yield
