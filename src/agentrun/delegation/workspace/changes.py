"""Finds an agent's change, and builds a git tree of the base plus exactly that change.

The change is each path that differs from a snapshot taken after setup. Its bytes go into the store
unconverted, and the object ids that git returns are compared with ids computed here.
"""

import hashlib
import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from agentrun.delegation.git.checkout import Checkouts
from agentrun.delegation.git.object_store import GITLINK, ObjectStore, TreeEntry
from agentrun.delegation.phrases import first_of, named
from agentrun.delegation.workspace import by_products, patterns
from agentrun.delegation.workspace.leaks import LeakFinder
from agentrun.delegation.workspace.scan import (
    MAX_FILE_BYTES,
    REPOSITORY,
    Stamp,
    content,
    git_mode,
    scan,
    touched,
    wait_for_clock_tick,
)
from agentrun.redact import Redactor

MAX_CHANGE_BYTES = 1 << 30
_MAX_LEFT_OUT = 200


@dataclass(frozen=True)
class Snapshot:
    stamps: Mapping[str, Stamp]
    #: What setup left at each path that it changed, if git would track it.
    entries: Mapping[str, TreeEntry] = field(default_factory=dict)
    #: Every path that setup made, changed or removed.
    prepared: Collection[str] = ()
    copied: Collection[str] = ()
    #: The folders from a setup snapshot. `stamps` may lack their files, which count as ignored.
    dependencies: Collection[str] = ()


@dataclass
class Change:
    tree: str | None = None
    paths: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    #: Each path that contains a secret, followed by the secret's variable.
    leaks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: Why the change cannot be delivered.
    obstacle: str | None = None
    #: Whether the tree contains all of the work. If not, the workspace must be kept.
    whole: bool = True


class ChangeCollector:
    def __init__(
        self,
        store: ObjectStore,
        checkouts: Checkouts,
        root: str,
        redactor: Redactor,
        scope: Sequence[str] = (),
    ) -> None:
        self._scope = scope
        self._store = store
        self._checkouts = checkouts
        self._base = checkouts.entries
        self._root = root
        self._redactor = redactor

    def snapshot(
        self,
        before: Mapping[str, Stamp] | None,
        copied: Collection[str],
        filled: Collection[str],
        dependencies: Collection[str] = (),
    ) -> Snapshot:
        """Record the state after setup. `before` is a scan from before it; `filled`, LFS files."""
        stamps = scan(self._root)
        prepared = touched(before, stamps) if before is not None else []
        entries = {
            path: self._entry(mode, content(self._root, path, stamps[path]))
            for path in self.trackable([*prepared, *filled], stamps, copied, dependencies)
            if path in stamps and stamps[path][1] <= MAX_FILE_BYTES
            if (mode := git_mode(stamps[path]))
        }
        prepared = [path for path in prepared if entries.get(path, "") != self._base.get(path)]
        wait_for_clock_tick(stamps, self._store.path)
        return Snapshot(stamps, entries, prepared, copied, dependencies)

    def collect(self, snapshot: Snapshot) -> Change:
        change = Change()
        stamps = scan(self._root)
        modified = touched(snapshot.stamps, stamps)
        trackable = self.trackable(modified, stamps, snapshot.copied, snapshot.dependencies)
        with tempfile.TemporaryFile(dir=self._store.path) as blobs:
            wanted = self._read(trackable, stamps, snapshot, blobs, change)
            self._check_deliverable(
                wanted, [p for p in trackable if stamps.get(p) == REPOSITORY], change
            )
            if wanted:
                blobs.seek(0)
                self._store.git.run("fast-import", "--quiet", input=blobs)
                self._build(wanted, change)
        prepared = set(snapshot.prepared)
        if both := [path for path in change.paths if path in prepared and path in stamps]:
            cause = "the change includes setup's edits to files that the agent edited too"
            change.warnings.append(f"{cause}: {named(both)}")
        others = {*snapshot.prepared, *snapshot.copied, *modified}.difference(change.paths)
        differing = [
            p for p in others if (p in stamps) != (p in self._base) or p in snapshot.entries
        ]
        differing += (f"{name}/" for name in snapshot.dependencies)
        change.left_out = _folded(differing, [*self._base, *change.paths] if differing else [])
        return change

    @cached_property
    def _tracked_folders(self) -> set[str]:
        return patterns.folders_of(list(self._base))

    def trackable(
        self,
        paths: Sequence[str],
        stamps: Mapping[str, Stamp],
        copied: Collection[str] = (),
        dependencies: Collection[str] = (),
    ) -> list[str]:
        """Drop ignored and copied paths, and by-products. A tracked file is never ignored."""
        new = [path for path in paths if path in stamps and path not in self._base]
        generated = by_products.roots(new, stamps, self._tracked_folders) if new else set()
        generated |= {f"{name}/" for name in dependencies}
        wanted: set[str] = set()
        for pattern in self._scope if generated else ():
            if not pattern.startswith("!") and by_products.is_named_by(pattern, generated):
                wanted |= patterns.matching(self._store.git, pattern, new)
        others = [path for path in new if path not in wanted]
        ignored = patterns.ignored(self._store, self._root, stamps, others, also=generated)
        ignored |= patterns.ignored(self._store, self._root, stamps, list(wanted))
        return [path for path in paths if path not in ignored and path not in copied]

    def _read(
        self,
        paths: Sequence[str],
        stamps: Mapping[str, Stamp],
        snapshot: Snapshot,
        blobs: IO[bytes],
        change: Change,
    ) -> dict[str, TreeEntry | None]:
        """Return each changed path's new entry. Write contents to `blobs` for `git fast-import`."""
        wanted: dict[str, TreeEntry | None] = {}
        finder = LeakFinder(self._store, self._redactor)
        for path in paths:
            if not (path in stamps and (mode := git_mode(stamps[path]))):
                if path in self._base:
                    wanted[path] = None
                continue
            size = stamps[path][1]
            if size > MAX_FILE_BYTES or blobs.tell() + size > MAX_CHANGE_BYTES:
                limits = f"{MAX_FILE_BYTES >> 20} MiB a file, {MAX_CHANGE_BYTES >> 30} GiB in all"
                change.obstacle, change.whole = f"{path} is over the limit ({limits})", False
                continue
            data = content(self._root, path, stamps[path])
            entry = self._entry(mode, data)
            if entry in (snapshot.entries.get(path), self._base.get(path)):
                continue
            if finder.check(path, data):  # the patch is redacted, so only the workspace is exact
                path, data = self._redactor.text(path), self._redactor.data(data)
                change.whole = False
                entry = self._entry(mode, data)
            wanted[path] = entry
            blobs.writelines((b"blob\ndata %d\n" % len(data), data, b"\n"))
        change.leaks, change.warnings = finder.leaks, finder.warnings
        return wanted

    def _check_deliverable(
        self, wanted: dict[str, TreeEntry | None], repositories: Sequence[str], change: Change
    ) -> None:
        """Set `obstacle` for changes to nested repositories, submodules, LFS or encrypted files."""
        if repositories:
            nested = named([os.path.dirname(path) for path in repositories])
            change.obstacle = f"the change has a nested git repository or new submodule: {nested}"
        for path, kind in self._checkouts.filters(list(wanted)).items():
            if wanted[path] and (kind == "lfs" or "crypt" in kind):
                kind = "Git LFS" if kind == "lfs" else kind
                change.obstacle = f"{path} is a {kind} file, whose changes cannot be delivered"
        for link in self._checkouts.gitlinks:
            if inside := [path for path in wanted if f"{path}/".startswith(f"{link}/")]:
                change.obstacle = f"the submodule {link} was changed; delegate within it instead"
                change.whole = False
                for path in inside:
                    del wanted[path]

    def _build(self, wanted: Mapping[str, TreeEntry | None], change: Change) -> None:
        git = self._store.indexed().using("core.protectHFS=true", "core.protectNTFS=true")
        change.tree = self._store.write_tree(git, wanted)
        fields = git.records("diff-tree", "-r", "-z", "--no-renames", self._store.base, change.tree)
        made: dict[str, TreeEntry | None] = {}
        for meta, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, mode, _, id, status = meta.split()
            made[path] = None if status == "D" else f"{mode} blob {id}"
            if GITLINK in old_mode:
                change.obstacle = f"the submodule {path} was replaced"
        change.paths = sorted(made)
        # Git skips a name such as `.GIT/config`, which is dangerous on some file systems.
        if wrong := [path for path in wanted if made.get(path, "") != wanted[path]]:
            change.obstacle, change.whole = f"git cannot store {named(wrong)}", False

    def _entry(self, mode: str, data: bytes) -> TreeEntry:
        digest = hashlib.new(self._store.source.object_format, b"blob %d\0" % len(data))
        digest.update(data)
        return f"{mode} blob {digest.hexdigest()}"


def _folded(paths: Sequence[str], delivered: Sequence[str]) -> list[str]:
    """Shorten a list of paths: a folder with no delivered file appears once, as `node_modules/`."""
    shared = patterns.folders_of(delivered)
    names = set()
    for path in paths:
        above = (path[: at + 1] for at, letter in enumerate(path) if letter == "/")
        names.add(next((folder for folder in above if folder not in shared), path))
    return first_of(sorted(names), _MAX_LEFT_OUT)
