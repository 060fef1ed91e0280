"""Decides whether a request starts a dispatch. Of several racing callers, one gets the lock."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection

from agentrun._base.locks import release
from agentrun.errors import Rejected
from agentrun.plugin.provider import Plan
from agentrun.plugin.refs import check_text
from agentrun.work.model import Execution, Kind
from agentrun.work.storage import changes, queries
from agentrun.work.storage.store import LedgerStore

MAX_KEY = 256


@dataclass(frozen=True)
class Ticket:
    execution: Execution
    #: The lock of its latest dispatch, which the caller must now run. None: start nothing.
    lock: int | None = None


@dataclass(frozen=True)
class Admission:
    """One request. `content` is what a key compares, and only its digest is stored."""

    store: LedgerStore
    plan: Plan
    content: object
    key: str | None

    def __post_init__(self) -> None:
        if self.key is not None:
            check_text("the key", self.key, MAX_KEY)

    def start(self, work_id: str, provider: str, rerun: bool) -> Ticket:
        if rerun and self.key is None:
            raise Rejected("a rerun needs the key of the request to run again; give that key")
        digest = self._digest(work_id, provider)
        ticket = self._admit(
            "start", self.key, digest, lambda db: changes.create_execution(db, work_id, provider)
        )
        seen = ticket.execution
        interrupted = seen.projection.phase == "unknown" or seen.projection.outcome == "cancelled"
        if ticket.lock is None and rerun and interrupted:
            try:
                return self._admit("rerun", None, digest, lambda db: _unchanged(db, seen))
            except _ChangedMeanwhile:
                return Ticket(self.store.read(seen.id))
        return ticket

    def resume(self, seen: Execution) -> Ticket:
        def resumable(db: Connection) -> Execution:
            if not seen.projection.resumable:
                raise not_resumable(seen)
            return _unchanged(db, seen)

        return self._admit("resume", self.key, self._digest(seen.id), resumable)

    def earlier(self, *target: str) -> Execution | None:
        """Find the Execution that the same request started. `target` is the ids in its digest."""
        found = None
        with suppress(Rejected), self.store.database.reading() as db:
            found = queries.by_key(db, self.key, self._digest(*target))
        return self.store.refresh(found) if found and found.latest.started else None

    def _admit(
        self, kind: Kind, key: str | None, digest: str, target: Callable[[Connection], Execution]
    ) -> Ticket:
        lock: int | None = None
        try:
            with self.store.database.writing() as db:
                if not (earlier := queries.by_key(db, key, digest)):
                    execution = changes.request_dispatch(
                        db, target(db), kind, key, digest, self.plan
                    )
                    lock = self.store.folder(execution).lock_new()
                    return Ticket(execution, lock)
                is_open = queries.summary(db, earlier.work_id).state == "open"
        except BaseException:
            if lock is not None:
                release(lock)
            raise
        # The first caller may have died between its commit and the claim. Then nothing ran.
        latest = earlier.latest
        unclaimed = is_open and latest.key == key and not (latest.started or latest.closed)
        if unclaimed and (lock := self.store.folder(earlier).lock()) is not None:
            return Ticket(earlier, lock)
        return Ticket(self.store.refresh(earlier))

    def _digest(self, *target: str) -> str:
        text = json.dumps([target, self.content], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()


def not_resumable(execution: Execution) -> Rejected:
    if execution.projection.phase == "active":
        return Rejected(f"Execution {execution.id} is still active; wait for it, or cancel it")
    return Rejected(f"Execution {execution.id} is not resumable; start a new one")


class _ChangedMeanwhile(Rejected):
    pass


def _unchanged(db: Connection, seen: Execution) -> Execution:
    current = queries.execution(db, seen.id)
    if current.latest != seen.latest:
        raise _ChangedMeanwhile(
            f"another caller just changed Execution {seen.id}; observe it, and retry"
        )
    return current
