"""The policy as the supervisor applies it, with rules for the kernel's folders."""

import contextlib
import os
from collections.abc import Iterator

from agentrun.sandbox.policy import BLOCKED, Access, Policy

DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom"))
_KERNEL = {"/dev": Access.HIDDEN, "/proc": Access.READABLE, "/sys": Access.READABLE}


class View:
    def __init__(self, policy: Policy, shared_memory: str) -> None:
        #: The private folder that stands in for /dev/shm.
        self.shared_memory = shared_memory
        #: For some files, the copy that is read in their place.
        self.copies: dict[str, str] = dict(policy.replaced)
        private = dict.fromkeys((policy.home, policy.tmp, shared_memory), Access.WRITABLE)
        self.rules = {"/": Access.READABLE} | _KERNEL | policy.rules | private
        #: Folders that must keep their name, since a rename would move a path that has a rule.
        self.pinned = {folder for path in self.rules for folder in _above(path)}
        shown = [path for path, access in policy.rules.items() if access not in BLOCKED]
        #: Tools open each folder above their own, so those can be listed even if they are blocked.
        self.listable = {"/dev"} | {folder for path in shown for folder in _above(path)}
        self._folded = {path.lower(): path for path in (*self.rules, *self.pinned)}

    def access(self, path: str) -> Access:
        while True:
            if path.lower() in self._folded and (name := self._spelling(path)) in self.rules:
                return self.rules[name]
            path = path.rpartition("/")[0] or "/"

    def is_pinned(self, path: str) -> bool:
        return path.lower() in self._folded and self._spelling(path) in self.pinned

    def _spelling(self, path: str) -> str:
        """The policy's own name for the path. They differ on a file system that ignores case."""
        if path not in self.rules and path not in self.pinned:
            with contextlib.suppress(OSError):
                if os.path.samestat(os.lstat(path), os.lstat(known := self._folded[path.lower()])):
                    return known
        return path

    def readable_trees(self) -> Iterator[str]:
        """Paths that are readable with all below them, or that are inside a writable folder.

        A folder that contains a blocked path is replaced by its other entries.
        """
        blocked = (path for path, access in self.rules.items() if access in BLOCKED)
        split = {folder for path in blocked if os.path.lexists(path) for folder in _above(path)}
        waiting = [path for path, access in self.rules.items() if access not in BLOCKED]
        while waiting:
            if (path := waiting.pop()) not in split or self.rules.get(path) is Access.WRITABLE:
                yield path
                continue
            with contextlib.suppress(OSError):
                entries = (os.path.join(path, name) for name in os.listdir(path))
                waiting += [entry for entry in entries if entry not in self.rules]


def _above(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := os.path.dirname(path))
