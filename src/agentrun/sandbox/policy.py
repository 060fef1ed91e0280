"""What a sandbox allows, as data. Each back end renders it.

Every path is absolute and real. What no rule covers is read-only. Where several rules cover a
path, the one with the longest path wins. Among rules for one path, the highest `Access` wins.
"""

import enum
import os
from functools import cached_property
from typing import NamedTuple

from agentrun._base.paths import within


class Access(enum.IntEnum):
    #: The host's content is unreachable, including sockets. It may appear as an empty folder.
    HIDDEN = enum.auto()
    READABLE = enum.auto()
    WRITABLE = enum.auto()
    #: Read-only within something writable: it cannot be changed, replaced or created.
    PROTECTED = enum.auto()
    #: It cannot be read, written or connected to.
    DENIED = enum.auto()


#: The kinds of access that keep the host's content out of reach.
BLOCKED = (Access.HIDDEN, Access.DENIED)


class Overlay(NamedTuple):
    """The folder `upper` also shows the files of `lower`. Every change goes to `upper`."""

    lower: str
    upper: str
    #: A folder for the kernel's own files, on the file system of `upper`.
    work: str


class Mounts(NamedTuple):
    """How writable folders look different in the sandbox. Only bubblewrap can apply them."""

    #: Pairs of a folder on the host and its path in the sandbox, which is in /run.
    moved: tuple[tuple[str, str], ...] = ()
    overlays: tuple[Overlay, ...] = ()

    def inside(self, path: str) -> str:
        """The host's path as the command sees it."""
        moved = (new + path[len(old) :] for old, new in self.moved if within(path, old))
        return next(moved, path)


NO_MOUNTS = Mounts()


class _Paths(NamedTuple):
    cwd: str
    #: The private HOME and temp dir on the host. Both are writable, whatever covers them.
    home: str
    tmp: str
    hidden: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()
    #: Symbolic links in hidden folders, on the way to paths that are shown.
    links: tuple[str, ...] = ()
    #: Pairs of a file and a copy without its credentials, which is shown read-only in its place.
    #: A back end that cannot do that applies the file's own rule.
    replaced: tuple[tuple[str, str], ...] = ()
    #: All other paths are those of the host, before these apply.
    mounts: Mounts = NO_MOUNTS


class Policy(_Paths):
    """Immutable. Not a dataclass, so that `agentrun exec` starts without importing that module."""

    @cached_property
    def rules(self) -> dict[str, Access]:
        """The rule for each path. A folder comes before its contents."""
        kinds = (self.hidden, self.readable, self.writable, self.protected, self.denied)
        rules = {path: kind for kind, paths in zip(Access, kinds, strict=True) for path in paths}
        return dict(sorted(rules.items()))

    def access(self, path: str) -> Access:
        while path not in self.rules:
            if path == "/":
                return Access.READABLE
            path = os.path.dirname(path)
        return self.rules[path]

    def blocks(self, path: str) -> bool:
        """Whether the host's content of the path is out of reach."""
        return self.access(path) in BLOCKED

    def inherited(self, path: str) -> Access:
        """The access that the path would have without a rule of its own."""
        return Access.READABLE if path == "/" else self.access(os.path.dirname(path))

    def reopens(self, folder: str) -> bool:
        """Whether something under the folder is readable or writable by a rule of its own."""
        return any(p != folder and within(p, folder) for p in self.readable + self.writable)

    @cached_property
    def pinned(self) -> tuple[str, ...]:
        """Writable folders that must keep their name: a rename would move a guarded path."""
        pinned: set[str] = set()
        for path in filter(os.path.lexists, self.protected + self.denied):
            while (path := os.path.dirname(path)) != "/":
                if self.access(path) is self.inherited(path) is Access.WRITABLE:
                    pinned.add(path)
        return tuple(sorted(pinned))
