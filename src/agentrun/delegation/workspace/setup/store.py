"""A folder of setup snapshots, as `KEY/NAME/`. The least recently used ones are removed first.

A snapshot appears by a rename. Its users have a shared lock on it, and removing it needs an
exclusive one. Whoever runs setup for a key has a lock on that key's folder.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree
from agentrun.delegation.workspace.setup.snapshot import MANIFEST, SetupSnapshot

FOLDER = "setup-cache"
_POLL_S = 0.05


class Usage(NamedTuple):
    #: 0 for a snapshot that is damaged, or whose removal was cut short.
    last_use: float
    bytes: int
    path: Path


class SnapshotStore:
    def __init__(self, parent: str) -> None:
        self._folder = Path(parent, FOLDER)

    def snapshots(self, key: str, cleanup: ExitStack) -> Iterator[SetupSnapshot]:
        """Those with this key. Each is safe from removal until `cleanup` is closed."""
        for path in self._folder.glob(f"{key}/*"):
            try:
                locked = try_lock(cleanup.enter_context(lockable(path)), shared=True)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if locked and (snapshot := SetupSnapshot.read(str(path))):
                yield snapshot

    def take_turn(self, key: str, cleanup: ExitStack, waiting: Callable[[], bool]) -> None:
        """Lock the key, or else wait for the one who has. `waiting` returns False to give up.

        A waiter gets no lock, so that setups whose result cannot be saved do not all queue.
        """
        with suppress(OSError):  # at worst, setup runs twice
            (self._folder / key).mkdir(0o700, parents=True, exist_ok=True)
            if try_lock(cleanup.enter_context(lockable(self._folder / key))):
                return
            with lockable(self._folder / key) as lock:
                while not try_lock(lock, shared=True) and waiting():
                    time.sleep(_POLL_S)

    def add(self, key: str, draft: str) -> None:
        (self._folder / key).mkdir(0o700, parents=True, exist_ok=True)
        os.rename(draft, self._folder / key / os.urandom(6).hex())

    def usage(self) -> list[Usage]:
        """Every snapshot, the least recently used first."""
        return sorted(map(_usage, self._folder.glob("*/*")))

    def trim(self, limit: int) -> None:
        """Remove snapshots that are not in use, until all fit into that many bytes."""
        found = self.usage()
        total = sum(each.bytes for each in found)
        for each in found:
            if (total > limit or not each.last_use) and self.remove(each.path):
                total -= each.bytes
        self.remove_empty_keys()

    def remove(self, path: Path, *, dry_run: bool = False) -> bool:
        """False if it is in use."""
        with suppress(OSError), lockable(path) as lock:
            if not try_lock(lock):
                return False
            if not dry_run:
                (path / MANIFEST).unlink(missing_ok=True)  # first, in case we are killed
                remove_tree(str(path))
        return True

    def remove_empty_keys(self) -> None:
        for folder in self._folder.glob("*"):
            with suppress(OSError), lockable(folder) as lock:
                if try_lock(lock):
                    folder.rmdir()


def mark_used(snapshot: SetupSnapshot) -> None:
    os.utime(snapshot.part(MANIFEST))


def _usage(path: Path) -> Usage:
    """Every format has `bytes`."""
    with suppress(OSError, ValueError, TypeError, KeyError, OverflowError):
        manifest = path / MANIFEST
        return Usage(
            manifest.stat().st_mtime, int(json.loads(manifest.read_bytes())["bytes"]), path
        )
    return Usage(0, 0, path)
