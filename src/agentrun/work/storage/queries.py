"""Reads the ledger. Every query uses an index, so its cost does not grow with the ledger."""

import json
from sqlite3 import Connection
from typing import Literal

from agentrun.errors import Rejected
from agentrun.plugin.refs import MAX_NAME, Ref, check_text
from agentrun.work.model import (
    Attachment,
    Dispatch,
    Execution,
    Projection,
    Work,
    WorkEvent,
    WorkState,
    WorkSummary,
)

_WORKS = "SELECT id, objective, state, created FROM works"
_WHERE_LISTED = {"Work": "agentrun work list", "Execution": "agentrun work show WORK"}


def resolve(db: Connection, noun: Literal["Work", "Execution"], prefix: str) -> str:
    """The one id that starts with `prefix`."""
    check_text(f"the {noun} id", prefix, MAX_NAME)
    prefix = prefix.strip()
    found = db.execute(
        f"SELECT id FROM {noun}s WHERE id >= ? AND id < ? ORDER BY id LIMIT 2",
        (prefix, prefix + "\U0010ffff"),
    ).fetchall()
    if not found:
        raise Rejected(f"unknown {noun} {prefix!r}; `{_WHERE_LISTED[noun]}` lists the ids")
    if len(found) > 1:
        raise Rejected(
            f"the {noun} id {prefix!r} is ambiguous: it matches {found[0][0]} and {found[1][0]}; "
            "give more of it"
        )
    return str(found[0][0])


def summaries(db: Connection, state: WorkState | None, limit: int | None) -> list[WorkSummary]:
    rows = db.execute(
        f"{_WORKS} {'WHERE state = :state' if state else ''} ORDER BY seq DESC LIMIT :limit",
        {"state": state, "limit": -1 if limit is None else min(limit, 1 << 62)},
    )
    return [WorkSummary(*row) for row in rows][::-1]


def summary(db: Connection, work_id: str) -> WorkSummary:
    return WorkSummary(*db.execute(f"{_WORKS} WHERE id = ?", (work_id,)).fetchone())


def has_work(db: Connection, work_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM works WHERE id = ?", (work_id,)).fetchone())


def require_open(db: Connection, work_id: str) -> None:
    if summary(db, work_id).state != "open":
        raise Rejected(
            f"Work {work_id} is completed; reopen it first: agentrun work reopen {work_id}"
        )


def work(db: Connection, work_id: str) -> Work:
    ids = db.execute("SELECT id FROM executions WHERE work_id = ? ORDER BY seq", (work_id,))
    return Work(
        **vars(summary(db, work_id)),
        executions=tuple(execution(db, row[0]) for row in ids.fetchall()),
        attachments=attachments(db, work_id, None),
    )


def execution(db: Connection, execution_id: str) -> Execution:
    work_id, provider = db.execute(
        "SELECT work_id, provider FROM executions WHERE id = ?", (execution_id,)
    ).fetchone()
    rows = db.execute(
        "SELECT number, kind, key, label, runner_pid, closed, phase, outcome, resumable, "
        "freshness, detail FROM dispatches WHERE execution_id = ? ORDER BY number",
        (execution_id,),
    )
    dispatches = tuple(
        Dispatch(n, kind, key, label, pid, bool(closed), Projection(p, o, bool(r), f), detail)
        for n, kind, key, label, pid, closed, p, o, r, f, detail in rows
    )
    refs = attachments(db, work_id, execution_id)
    return Execution(execution_id, work_id, provider, dispatches, refs)


def live_executions(db: Connection) -> list[Execution]:
    ids = db.execute("SELECT execution_id FROM dispatches WHERE NOT closed")
    return [execution(db, row[0]) for row in ids.fetchall()]


def attachments(db: Connection, work_id: str, execution_id: str | None) -> tuple[Attachment, ...]:
    rows = db.execute(
        "SELECT type, provider, native_id, uri, metadata, role, dispatch FROM refs "
        "WHERE work_id = ? AND execution_id IS ? ORDER BY seq",
        (work_id, execution_id),
    )
    return tuple(
        Attachment(Ref(kind, provider, native_id, uri, json.loads(metadata)), role, dispatch)
        for kind, provider, native_id, uri, metadata, role, dispatch in rows
    )


def events(db: Connection, work_id: str, after: int) -> list[WorkEvent]:
    rows = db.execute(
        "SELECT seq, type, time, actor, execution_id, dispatch, data FROM events "
        "WHERE work_id = ? AND seq > ? ORDER BY seq",
        (work_id, max(0, min(after, 1 << 62))),
    )
    return [
        WorkEvent(seq, kind, time, actor, work_id, execution_id, dispatch, json.loads(data))
        for seq, kind, time, actor, execution_id, dispatch, data in rows
    ]


def by_key(db: Connection, key: str | None, digest: str) -> Execution | None:
    """The Execution that an earlier request with this key made or continued."""
    row = db.execute("SELECT execution_id, digest FROM dispatches WHERE key = ?", (key,)).fetchone()
    if row and row[1] != digest:
        raise Rejected(
            f"conflict: the key {key!r} belongs to another request, of Execution {row[0]}; "
            "repeat that request exactly, in the same folder, or use a new key"
        )
    return execution(db, row[0]) if row else None


def by_session(db: Connection, provider: str, native_id: str) -> str | None:
    """The newest Execution whose provider reported this session as its own."""
    row = db.execute(
        "SELECT execution_id FROM refs WHERE native_id = ? AND provider = ? "
        "AND type = 'SessionRef' AND role = 'native' ORDER BY seq DESC LIMIT 1",
        (native_id, provider),
    ).fetchone()
    return str(row[0]) if row else None
