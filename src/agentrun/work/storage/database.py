"""One SQLite connection that threads share, and its transactions.

A write takes SQLite's lock when it begins, so it waits its turn and never fails halfway for
another writer. It is on disk when it returns. No provider is called inside a transaction.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from agentrun.errors import Rejected
from agentrun.work.storage.schema import APPLICATION_ID, MIGRATIONS

BUSY_TIMEOUT_S = 120


class Database:
    def __init__(self, path: Path, migrations: Sequence[Sequence[str]] = MIGRATIONS) -> None:
        self._path = path
        self._migrations = migrations
        self._mutex = threading.Lock()
        with self._errors_as_rejections():
            self._db = sqlite3.connect(
                path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )
            try:
                self._open()
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        with self._mutex:
            self._db.close()

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """All queries in the block see the ledger at one moment."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        """All of the block's changes are made, or none."""
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._mutex, self._errors_as_rejections():
            try:
                self._db.execute(begin)
                self._version()  # a newer agentrun may have migrated it under a long-lived runner
                yield self._db
                self._db.execute("COMMIT")
            finally:
                self._db.rollback()

    def _open(self) -> None:
        with self.reading() as db:  # before any write, so that a refused file stays as it was
            version = self._version()
            ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
            if not ours and (version or db.execute("SELECT 1 FROM sqlite_master").fetchone()):
                raise Rejected(f"{self._path} is another program's database; move it away")
        self._db.execute("PRAGMA foreign_keys = ON")
        self._db.execute("PRAGMA synchronous = FULL")
        self._switch_to_wal()
        if version < len(self._migrations):
            with self.writing() as db:
                for migration in self._migrations[self._version() :]:
                    for statement in migration:
                        db.execute(statement)
                db.execute(f"PRAGMA user_version = {len(self._migrations)}")

    def _version(self) -> int:
        version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise Rejected(
                f"the ledger {self._path} has schema version {version}, newer than this agentrun's "
                f"{len(self._migrations)}; upgrade agentrun"
            )
        return version

    def _switch_to_wal(self) -> None:
        """SQLite does not apply the busy timeout to this switch, so racing first users retry."""
        deadline = time.monotonic() + BUSY_TIMEOUT_S
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not _busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _errors_as_rejections(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if _busy(error):
                fix = f"stop the process that has held it for {BUSY_TIMEOUT_S} s"
            elif isinstance(error, sqlite3.OperationalError):
                fix = "check the folder's permissions and free space"
            elif type(error) is sqlite3.DatabaseError:
                fix = "restore it from a backup, or move it away to start an empty one"
            else:  # a broken constraint or a misuse is a bug, not the user's to fix
                raise
            raise Rejected(f"cannot use the ledger {self._path}: {error}; {fix}") from error


def _busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
