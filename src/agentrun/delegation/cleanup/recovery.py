"""Recovers a delegation that was killed: saves its work as a patch, and writes its receipt."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agentrun._base.paths import remove_tree
from agentrun.delegation.attempt.report import escaped
from agentrun.delegation.fallback import conclude
from agentrun.delegation.git import transport
from agentrun.delegation.git.checkout import Checkouts
from agentrun.delegation.git.disarm import disarm
from agentrun.delegation.git.object_store import ObjectStore, store_in
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.storage import records
from agentrun.delegation.storage.secret_digests import RecoveringRedactor
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.changes import ChangeCollector, Snapshot
from agentrun.delegation.workspace.location import WORKSPACE
from agentrun.delegation.workspace.scan import Stamp
from agentrun.delegation.workspace.workspace import clear, has_own_objects
from agentrun.errors import Rejected

_MATCHES_NO_FILE: Stamp = (-1, -1, -1, -1, -1)


def is_unfinished(record: records.Record) -> bool:
    noted = map(records.read_attempt, record.attempt_folders())
    return not record.receipt_file.exists() or not all(noted)


def recover(record: records.Record, task: Task, environ: Mapping[str, str]) -> None:
    """Finish the record. The caller must lock it. This is safe to repeat after a kill."""
    attempts = []
    for folder in record.attempt_folders():
        if not (attempt := records.read_attempt(folder)):
            attempt = _recover_attempt(task, folder, environ)
            if attempt.workspace:
                disarm(attempt.workspace)
            records.save_attempt(attempt)
            clear(str(folder), keep_workspace=bool(attempt.workspace))
        attempts.append(attempt)
    if not record.receipt_file.exists():
        record.save(conclude(task, attempts))


def _recover_attempt(task: Task, folder: Path, environ: Mapping[str, str]) -> Attempt:
    start, workspace = records.read_start(folder), str(folder / WORKSPACE)
    number = min(int(folder.name), len(task.agents)) - 1
    attempt = records.killed_attempt(folder, task.agents[number])
    if (patch := folder / "change.patch").exists():
        attempt = replace(attempt, patch=str(patch))
    if not (start and os.path.isdir(workspace)):
        return attempt
    try:
        remove_tree(store_in(str(folder)))
        store = ObjectStore(str(folder), Repository(task.repo, environ), task.base, environ)
        checkouts = Checkouts(store, "")
        # The snapshot was only in memory, so every file is read, and setup's changes count.
        tracked = [path for path in checkouts.entries if path not in checkouts.gitlinks]
        stamps = dict.fromkeys(tracked, _MATCHES_NO_FILE)
        redactor = RecoveringRedactor(folder)
        change = ChangeCollector(store, checkouts, workspace, redactor, task.scope).collect(
            Snapshot(
                stamps, copied=set(start["copied"]), dependencies=start.get("dependencies", ())
            )
        )
        if change.tree and change.paths:
            attempt = replace(
                attempt,
                changed_paths=tuple(map(escaped, change.paths)),
                patch=transport.save_patch(store, change.tree),
                diffstat=transport.diffstat(store, change.tree),
            )
        saved = change.whole and bool(change.paths or not has_own_objects(workspace))
    except (Rejected, OSError, ValueError):
        saved = False
    return attempt if saved else replace(attempt, workspace=workspace)
