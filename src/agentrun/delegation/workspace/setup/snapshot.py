"""A setup snapshot: the stored result of one setup. No sandbox can reach its folder.

manifest.json    see `Manifest`; its time of change is the snapshot's last use
dependencies/    the large ignored folders, by their path in the checkout
files/           all else that setup made or changed there
cache/           the package caches of its HOME
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self

from agentrun._base.paths import remove_path
from agentrun.delegation.workspace.file_copy import copy_tree
from agentrun.delegation.workspace.setup.contents import is_rebuilt, relocate
from agentrun.delegation.workspace.setup.sources import Sources
from agentrun.delegation.workspace.tracked import vacated
from agentrun.loading.typecheck import check

FORMAT = 1
MANIFEST = "manifest.json"
DEPENDENCIES, FILES, CACHE = PARTS = ("dependencies", "files", "cache")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    bytes: int
    #: The state of each input that is not a key file.
    inputs: dict[str, str]
    #: Why it is unknown which files setup opened.
    unwatched: str | None
    #: When the files that setup began with were written.
    checked_out_ns: int
    #: The new paths in `dependencies/` and in `files/`, and the old files changed or removed.
    dependencies: list[str]
    made: list[str]
    changed: list[str]
    removed: list[str]
    #: Without mounts: the paths of the checkout and the cache in the state dir, and for each of the
    #: two, the files that name one of those paths.
    places: list[str]
    naming: list[list[str]]


class SetupSnapshot(NamedTuple):
    path: str
    manifest: Manifest

    @classmethod
    def read(cls, path: str) -> Self | None:
        """None if it is damaged, half removed, or of another format."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(Path(path, MANIFEST).read_bytes())
            manifest = Manifest(**{each.name: stored[each.name] for each in fields(Manifest)})
            check(manifest, Manifest, "a manifest")
            needed = [*PARTS, *(f"{DEPENDENCIES}/{name}" for name in manifest.dependencies)]
            needed += (f"{FILES}/{name}" for name in (*manifest.made, *manifest.changed))
            is_valid = manifest.format == FORMAT and len(manifest.naming) == 2
            if is_valid and all(os.path.lexists(f"{path}/{p}") for p in needed):
                return cls(path, manifest)
        return None

    def write(self, checkout: str, cache: str) -> None:
        """Copy the result of a setup into this snapshot's folder, which is new."""
        manifest = self.manifest
        small = (*manifest.made, *manifest.changed)
        for part, names in ((DEPENDENCIES, manifest.dependencies), (FILES, small)):
            os.makedirs(self.part(part))
            for parent in {os.path.dirname(name) for name in names}:
                os.makedirs(target := os.path.join(self.part(part), parent), exist_ok=True)
                beside = (name for name in names if os.path.dirname(name) == parent)
                copy_tree([f"{checkout}/{name}" for name in beside], target)
        copy_tree([cache], self.part(CACHE))
        Path(self.path, MANIFEST).write_text(json.dumps(asdict(manifest)))

    def conflicts(self, sources: Sources) -> list[str]:
        """The paths of a checkout that keep this snapshot from applying to it."""
        manifest = self.manifest
        new = (*manifest.dependencies, *manifest.made)
        taken = [name for name in new if name in sources.stamps or f"{name}/" in sources.folders]
        parents = {name[: name.rfind("/") + 1] for name in new} - sources.folders
        return [*sources.differing(manifest.inputs), *taken, *sorted(parents)]

    def restore(self, sources: Sources, cache: str, places: Sequence[str], *, whole: bool) -> None:
        """Copy it into a fresh checkout. Unless `whole`, overlays must show its large parts."""
        manifest, checkout = self.manifest, sources.root
        for name in self.backdated(sources):
            os.utime(f"{checkout}/{name}", ns=(manifest.checked_out_ns,) * 2, follow_symlinks=False)
        for name in (*manifest.changed, *manifest.removed):
            vacated(checkout, name)
        if manifest.made or manifest.changed:
            copy_tree([f"{self.part(FILES)}/."], checkout)
        if whole:
            copy_tree([f"{self.part(DEPENDENCIES)}/."], checkout)
            copy_tree([self.part(CACHE)], cache)
        moved = dict(zip(manifest.places, places, strict=True))
        for root, names in zip((checkout, cache), manifest.naming, strict=True):
            for name in names:
                if is_rebuilt(name):
                    remove_path(f"{root}/{name}")
                else:
                    relocate(f"{root}/{name}", moved)

    def backdated(self, sources: Sources) -> set[str]:
        """The files that `restore` makes older than what was installed from them, for make."""
        return sources.key_files.keys() - {*self.manifest.changed, *self.manifest.removed}

    def part(self, name: str) -> str:
        return os.path.join(self.path, name)
