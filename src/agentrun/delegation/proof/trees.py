"""Builds the trees that a proof needs, from the test files and the code of a change."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence

from agentrun.delegation.git.object_store import GITLINK, ObjectStore, TreeEntry, listing
from agentrun.delegation.proof.test_files import Split, split_change
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.patterns import out_of_scope

_Reader = Callable[[str], bytes | None]


class ChangeTrees:
    """The base, a commit on top of it, and their combinations."""

    def __init__(self, store: ObjectStore, task: Task, commit: str) -> None:
        self._store, self._commit = store, commit
        self._old, self._new = store.entries, listing(store.git, commit)
        both = self._old.keys() | self._new.keys()
        paths = sorted(path for path in both if self._old.get(path) != self._new.get(path))
        self.split = _split(
            store, task, paths, _reader(store, self._old), _reader(store, self._new)
        )

    def with_base_tests(self) -> str:
        mixed = {path: each.without_tests for path, each in self.split.mixed.items()}
        return self._build(self._commit, self._old, mixed)

    def with_base_code(self) -> str:
        mixed = {path: each.without_code for path, each in self.split.mixed.items()}
        return self._build(self._store.base, self._new, mixed)

    def _build(self, start: str, tests: Mapping[str, TreeEntry], mixed: Mapping[str, bytes]) -> str:
        """The tree of `start`, with each test file as `tests` or `mixed` has it."""
        git = self._store.git
        entries = {path: tests.get(path) for path in self.split.tests}
        for path, data in mixed.items():
            mode = (entries[path] or self._old.get(path) or self._new[path]).split()[0]
            blob = git.text("hash-object", "-w", "--no-filters", "--stdin", input=os.fsdecode(data))
            entries[path] = f"{mode} blob {blob}"
        git.run("read-tree", start)
        return self._store.write_tree(git, entries)


def edited_tests(
    store: ObjectStore, task: Task, commit: str, edits: Mapping[str, bytes | None]
) -> dict[str, str]:
    """A digest of each edit of the commit's files that changes its tests."""
    read = _reader(store, entries := listing(store.git, commit))
    paths = [path for path in edits if path in entries]
    tests = _split(store, task, paths, read, lambda p: edits[p] if p in edits else read(p)).tests
    return {p: hashlib.sha256(edits[p] or b"").hexdigest() for p in tests if edits[p] != read(p)}


def _split(
    store: ObjectStore, task: Task, paths: Sequence[str], old: _Reader, new: _Reader
) -> Split:
    named = {*paths} - {*out_of_scope(store, task.tests, paths)} if task.tests else None
    return split_change(
        paths, old, new, (*task.check, *task.hidden_check), named, task.check_dir or ""
    )


def _reader(store: ObjectStore, entries: Mapping[str, TreeEntry]) -> _Reader:
    def read(path: str) -> bytes | None:
        entry = entries.get(path)
        return store.blob(entry) if entry and not entry.startswith(GITLINK) else None

    return read
