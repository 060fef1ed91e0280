"""The ledger's tables. The database itself refuses to rewrite history.

A schema's version is the number of migrations applied to it. Never edit a released migration:
add one, and add a fixture with fixtures/ledger/write.py.
"""

from collections.abc import Sequence

APPLICATION_ID = 0x41524C47  # "ARLG", in the file's header


def _forbid(action: str, table: str, when: str = "1") -> str:
    return (
        f"CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table} WHEN {when} "
        f"BEGIN SELECT RAISE(ABORT, 'recorded {table} cannot be changed'); END"
    )


_VERSION_1 = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    """CREATE TABLE works (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        key TEXT UNIQUE,
        objective TEXT NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('open', 'completed')),
        created TEXT NOT NULL
    )""",
    "CREATE INDEX works_by_state ON works (state)",
    """CREATE TABLE executions (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        work_id TEXT NOT NULL REFERENCES works (id),
        provider TEXT NOT NULL
    )""",
    "CREATE INDEX executions_by_work ON executions (work_id)",
    """CREATE TABLE dispatches (
        execution_id TEXT NOT NULL REFERENCES executions (id),
        number INTEGER NOT NULL,
        kind TEXT NOT NULL CHECK (kind IN ('start', 'resume', 'rerun')),
        key TEXT UNIQUE,
        digest TEXT NOT NULL,
        label TEXT NOT NULL,
        runner_pid INTEGER,
        closed INTEGER NOT NULL DEFAULT 0,
        phase TEXT NOT NULL DEFAULT 'active' CHECK (phase IN ('active', 'terminal', 'unknown')),
        outcome TEXT CHECK (outcome IN ('succeeded', 'failed', 'cancelled')),
        resumable INTEGER NOT NULL DEFAULT 0,
        freshness TEXT NOT NULL DEFAULT 'observed' CHECK (freshness IN ('observed', 'unreachable')),
        detail TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (execution_id, number),
        CHECK ((phase = 'terminal') = (outcome IS NOT NULL)),
        CHECK (closed OR phase != 'terminal')
    )""",
    "CREATE UNIQUE INDEX one_live_dispatch ON dispatches (execution_id) WHERE NOT closed",
    """CREATE TABLE refs (
        seq INTEGER PRIMARY KEY,
        work_id TEXT NOT NULL REFERENCES works (id),
        execution_id TEXT REFERENCES executions (id),
        dispatch INTEGER,
        role TEXT NOT NULL CHECK (role IN ('native', 'input', 'output')),
        type TEXT NOT NULL,
        provider TEXT NOT NULL,
        native_id TEXT NOT NULL,
        uri TEXT,
        metadata TEXT NOT NULL
    )""",
    "CREATE INDEX refs_by_owner ON refs (work_id, execution_id)",
    "CREATE INDEX refs_by_native_id ON refs (native_id, work_id)",
    """CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        type TEXT NOT NULL,
        time TEXT NOT NULL,
        actor TEXT NOT NULL,
        work_id TEXT NOT NULL REFERENCES works (id),
        execution_id TEXT REFERENCES executions (id),
        dispatch INTEGER,
        data TEXT NOT NULL
    )""",
    "CREATE INDEX events_by_work ON events (work_id)",
    _forbid("UPDATE", "dispatches", when="OLD.closed"),
    *(_forbid("UPDATE", table) for table in ("executions", "refs", "events")),
    *(_forbid("DELETE", t) for t in ("works", "executions", "dispatches", "refs", "events")),
)

#: Each is the statements that take the schema from the version before it to its own.
MIGRATIONS: Sequence[Sequence[str]] = (_VERSION_1,)
SCHEMA_VERSION = len(MIGRATIONS)
