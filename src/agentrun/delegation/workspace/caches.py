"""Keeps package caches warm between delegations on a repository.

Only setup on the base adds to the warm cache. The agent and each round of checks get a temporary
copy, because setup on an agent's commit runs that agent's code.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from agentrun._base.locations import make_state_dir
from agentrun._base.locks import lockable
from agentrun._base.paths import remove_tree
from agentrun.delegation.workspace.file_copy import copy_tree
from agentrun.delegation.workspace.scan import scan

#: The download caches of package managers, in HOME. Their settings are left out: they have tokens.
PLACES = (
    *(".cache", "Library/Caches", ".npm", ".yarn/berry/cache", ".bun/install/cache"),
    *(".local/share/pnpm/store", ".local/share/uv/python", ".cargo/registry", ".cargo/git"),
    *("go/pkg", ".m2/repository", ".gradle/caches", ".gradle/wrapper", ".nuget/packages"),
)
FOLDER = "caches"


class Cache:
    """A private copy, at `path`, of a repository's warm cache."""

    def __init__(self, path: str, git_dir: str, environ: Mapping[str, str], *, warm: bool) -> None:
        """Without `warm` nothing is copied, since a setup snapshot has the files."""
        self.path = path
        self._environ = environ
        self._name = hashlib.sha256(os.fsencode(git_dir)).hexdigest()[:24]
        with self._locked(fcntl.LOCK_SH) as folder:
            if warm and os.path.isdir(f"{folder}/warm"):
                try:
                    copy_tree([f"{folder}/warm"], path)
                except OSError:
                    remove_tree(path)
        for place in PLACES:
            os.makedirs(os.path.join(path, place), exist_ok=True)

    def link_into(self, home: str) -> None:
        """Link the cache into a private HOME. Call this before anything runs there."""
        for place in PLACES:
            os.makedirs(os.path.dirname(link := os.path.join(home, place)), exist_ok=True)
            with suppress(FileExistsError):  # the runtime has files of its own there
                os.symlink(os.path.join(self.path, place), link)

    def sizes(self) -> dict[str, int]:
        """Each file's size, to detect a change. npm's logs are left out: every call adds one."""
        found = scan(self.path)
        return {path: found[path][1] for path in found if not path.startswith(".npm/_logs/")}

    def publish(self) -> None:
        """Make this the warm cache. A failure is ignored, since it only slows the next setup."""
        draft, old = f"{self.path}.new", f"{self.path}.old"
        with suppress(OSError):
            copy_tree([self.path], draft)
            with self._locked(fcntl.LOCK_EX) as folder:
                with suppress(FileNotFoundError):
                    os.rename(f"{folder}/warm", old)
                os.rename(draft, f"{folder}/warm")
        remove_tree(draft)
        remove_tree(old)

    @contextmanager
    def _locked(self, mode: int) -> Iterator[str]:
        folder = make_state_dir(self._environ, FOLDER, self._name)
        with lockable(folder) as lock:
            fcntl.flock(lock, mode)
            os.utime(lock)  # for `gc`
            yield folder
