"""`agentrun gc`: frees the disk space that delegations use, except running ones.

Receipts, logs, patches and results are kept unless `everything` is set. So are transcripts, within
their limits of age and size.
"""

import os
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentrun._base.locations import state_dir
from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_path
from agentrun.delegation.cleanup import recovery
from agentrun.delegation.git import history
from agentrun.delegation.git.object_store import store_in
from agentrun.delegation.git.repository import SNAPSHOTS
from agentrun.delegation.git.working_tree import DRAFT_PREFIX
from agentrun.delegation.project.init import trial
from agentrun.delegation.storage import quota, records
from agentrun.delegation.workspace import caches
from agentrun.delegation.workspace.location import restore_locations
from agentrun.delegation.workspace.setup.store import SnapshotStore
from agentrun.delegation.workspace.workspace import disposable
from agentrun.errors import Rejected
from agentrun.runner.setup.scratch import Scratch
from agentrun.transcript.store import Store

OLDER_THAN_S = 7 * 86400.0


class Action(NamedTuple):
    #: `remove`, `salvage`, `keep`, or `fail` for what could not be removed.
    verb: str
    path: str
    reason: str


def collect_garbage(
    environ: Mapping[str, str],
    older_than_s: float = OLDER_THAN_S,
    *,
    everything: bool = False,
    dry_run: bool = False,
    in_use: Container[str] = (),
) -> Iterator[Action]:
    """Yield each action as it is taken. Nothing happens unless the iterator is consumed."""
    collector = _Collector(environ, time.time() - older_than_s, everything, dry_run, set())
    if not dry_run:
        restore_locations(Path(os.path.realpath(state_dir(environ)), records.FOLDER))
    for record in records.records(environ):
        with record.at_rest() as at_rest:
            if at_rest and record.id not in in_use:
                yield from collector.delegation(record)
    yield from collector.caches()
    yield from collector.setup_snapshots()
    yield from collector.trials()
    yield from collector.snapshots()
    yield from collector.histories()
    yield from collector.transcripts()
    if not dry_run:
        for note in Path(state_dir(environ), quota.FOLDER).glob("*.json"):
            if not quota.seconds_left(note):
                note.unlink(missing_ok=True)
        scratch = Scratch(environ)
        scratch.sweep()
        scratch.close()


class _Collector(NamedTuple):
    environ: Mapping[str, str]
    cutoff: float
    everything: bool
    dry_run: bool
    #: What was removed, or in a dry run would have been.
    removed: set[Path]

    def delegation(self, record: records.Record) -> Iterator[Action]:
        folder, task = str(record.folder), record.task()
        ended = record.receipt_file if record.receipt_file.exists() else record.folder
        old = ended.stat().st_mtime <= self.cutoff
        if old and self.everything:
            yield self._remove(folder, "it is old, and --all was given")
            return
        if task and recovery.is_unfinished(record):
            if not self.dry_run:
                recovery.recover(record, task, self.environ)
            yield Action("salvage", folder, "it was killed; its work is kept as a patch")
        elif not (record.receipt_file.exists() or record.attempt_folders()):
            yield self._remove(folder, "it was killed before it began")
            return
        try:
            record.receipt()
        except Rejected as error:
            yield Action("keep", folder, str(error))
            return
        for draft in sorted(record.folder.glob(".*.json.*")):  # of a write that was killed
            yield self._remove(str(draft), "it was left over")
        for attempt_folder in record.attempt_folders():
            yield from self._attempt(attempt_folder, old, applied=bool(record.applied))

    def _attempt(self, folder: Path, old: bool, applied: bool) -> Iterator[Action]:
        if not (attempt := records.read_attempt(folder)):
            return
        passed = attempt.verdict == "pass"
        workspace = bool(attempt.workspace) and not (old and passed)
        store = workspace or (passed and not applied)
        for path in disposable(str(folder), keep_store=store, keep_workspace=workspace):
            yield self._remove(path, "it is old" if old else "it was left over")
        if old and passed and not applied:
            yield Action("keep", str(attempt.bundle), "the result is not applied")
        elif old and workspace:
            yield Action("keep", str(attempt.workspace), "it has work that is in no patch")

    def caches(self) -> Iterator[Action]:
        for folder in sorted(Path(state_dir(self.environ), caches.FOLDER).glob("*/warm")):
            with suppress(OSError), lockable(folder.parent) as lock:
                if try_lock(lock) and os.fstat(lock).st_mtime <= self.cutoff:
                    yield self._remove(str(folder), "a package cache that is old")

    def setup_snapshots(self) -> Iterator[Action]:
        store = SnapshotStore(state_dir(self.environ))
        for last_use, _, path in store.usage():
            if last_use <= self.cutoff and store.remove(path, dry_run=self.dry_run):
                yield self._remove(str(path), "a setup snapshot that is old")
        if not self.dry_run:
            store.remove_empty_keys()

    def trials(self) -> Iterator[Action]:
        for folder in sorted(Path(state_dir(self.environ), trial.FOLDER).glob("*/trial")):
            with suppress(OSError), lockable(folder.parent) as lock:
                if try_lock(lock) and folder.stat().st_mtime <= self.cutoff:
                    yield self._remove(str(folder), "the logs of an old `agentrun init`")

    def snapshots(self) -> Iterator[Action]:
        parent = Path(state_dir(self.environ), SNAPSHOTS)
        with suppress(OSError), lockable(parent) as lock:
            for folder in sorted(parent.glob(f"{DRAFT_PREFIX}*")) if try_lock(lock) else ():
                yield self._remove(str(folder), "it was left over")
        if folders := sorted(parent.glob("[0-9a-f]*")):
            kept = (r for r in records.records(self.environ) if r.folder not in self.removed)
            bases = {task.base for record in kept if (task := record.task())}
            for folder in folders:
                with suppress(OSError):
                    if folder.name not in bases and folder.stat().st_mtime <= self.cutoff:
                        yield self._remove(str(folder), "uncommitted files that no task needs")

    def histories(self) -> Iterator[Action]:
        state = Path(state_dir(self.environ)).resolve()
        for folder in sorted((state / history.FOLDER).glob("*/kept")):
            with suppress(OSError), lockable(folder.parent) as lock:
                if try_lock(lock) and folder.resolve() not in self._used_histories(state):
                    yield self._remove(str(folder), "history that no result needs")

    def transcripts(self) -> Iterator[Action]:
        for path, reason in Store(self.environ).expired(self.cutoff if self.everything else 0):
            yield self._remove(str(path), reason)

    def _used_histories(self, state: Path) -> Iterator[Path | None]:
        for folder in (state / records.FOLDER).glob("*/*"):
            store = Path(store_in(str(folder)))
            if self.removed.isdisjoint((store, *store.parents)):
                yield history.used_by(store)

    def _remove(self, path: str, reason: str) -> Action:
        if not self.dry_run:
            remove_path(path)
            if os.path.lexists(path):
                return Action("fail", path, "it cannot be removed; check its owner")
        self.removed.add(Path(path))
        return Action("remove", path, reason)
