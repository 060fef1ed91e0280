"""Every change to the ledger. Each writes its state and its event in the caller's transaction."""

import os
from collections.abc import Iterable
from sqlite3 import Connection

from agentrun._base.sanitize import one_line, shortened
from agentrun.errors import Rejected
from agentrun.events import json_line, now
from agentrun.plugin.provider import Plan, Ref
from agentrun.work.model import HOST, EventType, Execution, Kind, Projection, Role, WorkState
from agentrun.work.storage import queries

MAX_LINE = 200

_OUTCOME_EVENTS: dict[str | None, EventType] = {
    None: "Observed",
    "succeeded": "Completed",
    "failed": "Failed",
    "cancelled": "Cancelled",
}

#: The Work, Execution and dispatch that an event or a ref belongs to.
Subject = tuple[str, str | None, int | None]


def create_work(db: Connection, objective: str, key: str | None) -> str:
    if row := db.execute("SELECT id, objective FROM works WHERE key = ?", (key,)).fetchone():
        if row[1] != objective:
            raise Rejected(
                f"conflict: the key {key!r} belongs to Work {row[0]}, which has another "
                "objective; use a new key"
            )
        return str(row[0])
    work_id = _new_id("w")
    db.execute(
        "INSERT INTO works (id, key, objective, state, created) VALUES (?, ?, ?, 'open', ?)",
        (work_id, key, objective, now()),
    )
    _append(db, "WorkCreated", HOST, (work_id, None, None))
    return work_id


def set_state(db: Connection, work_id: str, state: WorkState) -> None:
    if db.execute(
        "UPDATE works SET state = ? WHERE id = ? AND state != ?", (state, work_id, state)
    ).rowcount:
        event: EventType = "WorkReopened" if state == "open" else "WorkCompleted"
        _append(db, event, HOST, (work_id, None, None))


def create_execution(db: Connection, work_id: str, provider: str) -> Execution:
    """An Execution with no dispatch yet: the same transaction must request one."""
    execution_id = _new_id("e")
    db.execute(
        "INSERT INTO executions (id, work_id, provider) VALUES (?, ?, ?)",
        (execution_id, work_id, provider),
    )
    _append(db, "ExecutionCreated", HOST, (work_id, execution_id, None), provider=provider)
    return Execution(execution_id, work_id, provider, (), ())


def request_dispatch(
    db: Connection, execution: Execution, kind: Kind, key: str | None, digest: str, plan: Plan
) -> Execution:
    """Add a dispatch. The previous one is closed, and its projection never changes again."""
    queries.require_open(db, execution.work_id)
    number, label = len(execution.dispatches) + 1, line(plan.label)
    db.execute(
        "UPDATE dispatches SET closed = 1 WHERE execution_id = ? AND NOT closed", (execution.id,)
    )
    db.execute(
        "INSERT INTO dispatches (execution_id, number, kind, key, digest, label) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (execution.id, number, kind, key, digest, label),
    )
    subject = (execution.work_id, execution.id, number)
    _append(db, "DispatchRequested", HOST, subject, kind=kind, key=key, label=label)
    for ref in plan.inputs:
        attach(db, subject, ref, "input", HOST)
    return queries.execution(db, execution.id)


def claim(db: Connection, execution: Execution) -> bool:
    """Claim the latest dispatch. This returns True for exactly one caller, who may start it."""
    claimed = db.execute(
        "UPDATE dispatches SET runner_pid = ?, phase = 'active', freshness = 'observed', "
        "resumable = 0, detail = '' "
        "WHERE execution_id = ? AND number = ? AND runner_pid IS NULL AND NOT closed",
        (os.getpid(), execution.id, execution.latest.number),
    ).rowcount
    if claimed:
        _append(db, "Started", _provider(execution), _subject(execution))
    return bool(claimed)


def project(
    db: Connection,
    execution: Execution,
    projection: Projection,
    detail: str,
    *,
    by_host: bool = False,
) -> None:
    """Set the latest dispatch's projection, unless that dispatch was closed since it was read."""
    number, detail = execution.latest.number, line(detail)
    before = queries.execution(db, execution.id).dispatches[number - 1]
    if before.closed:
        return
    db.execute(
        "UPDATE dispatches SET phase = :phase, outcome = :outcome, resumable = :resumable, "
        "freshness = :freshness, closed = :phase = 'terminal', detail = :detail "
        "WHERE execution_id = :id AND number = :number",
        {**vars(projection), "detail": detail, "id": execution.id, "number": number},
    )
    if projection != before.projection:
        actor = HOST if by_host else _provider(execution)
        event = _OUTCOME_EVENTS[projection.outcome]
        _append(db, event, actor, _subject(execution), projection=projection, detail=detail)


def discover(db: Connection, execution: Execution, refs: Iterable[Ref]) -> None:
    """Attach what a provider reported. A session or a run is the Execution's native identity."""
    for ref in refs:
        role: Role = "native" if ref.type in ("SessionRef", "RunRef") else "output"
        attach(db, _subject(execution), ref, role, _provider(execution))


def attach(db: Connection, subject: Subject, ref: Ref, role: Role, actor: str) -> None:
    """Attach a ref, unless its owner has it already."""
    metadata = json_line(dict(sorted(ref.metadata.items())))
    values = (role, ref.type, ref.provider, ref.native_id, ref.uri, metadata)
    known = db.execute(
        "SELECT 1 FROM refs INDEXED BY refs_by_native_id WHERE work_id = ? AND execution_id IS ? "
        "AND (role, type, provider) = (?, ?, ?) AND native_id = ? AND uri IS ? AND metadata = ?",
        (*subject[:2], *values),
    )
    if known.fetchone():
        return
    db.execute("INSERT INTO refs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*subject, *values))
    event: EventType = "NativeRefDiscovered" if role == "native" else "RefAttached"
    _append(db, event, actor, subject, role=role, ref=ref)


def line(text: str) -> str:
    """Shorten a label or detail for storage, so that it cannot contain a transcript."""
    return shortened(one_line(text), MAX_LINE)


def _append(db: Connection, event: EventType, actor: str, subject: Subject, **data: object) -> None:
    db.execute(
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (event, now(), actor, *subject, json_line(data)),
    )


def _subject(execution: Execution) -> Subject:
    return execution.work_id, execution.id, execution.latest.number


def _provider(execution: Execution) -> str:
    return f"provider:{execution.provider}"


def _new_id(letter: str) -> str:
    return letter + os.urandom(8).hex()
