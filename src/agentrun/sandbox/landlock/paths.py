"""Reads a path from a call, and checks what it names against the policy."""

import errno
import os

from agentrun.sandbox.landlock.calls import Call
from agentrun.sandbox.landlock.kernel import error
from agentrun.sandbox.landlock.resolve import Found, by_descriptor, resolve, resolve_parent
from agentrun.sandbox.landlock.view import View
from agentrun.sandbox.policy import BLOCKED, Access

NO_FOLLOW, EMPTY_PATH = 0x100, 0x1000
_GUARDED = (*BLOCKED, Access.PROTECTED)
_SHARED_MEMORY = b"/dev/shm/"


class Paths:
    def __init__(self, view: View) -> None:
        self.view = view

    def read(self, call: Call, address: int) -> bytes:
        """The path. Locks and shared memory in /dev/shm go to a private folder."""
        path = call.text(address)
        if path.startswith(_SHARED_MEMORY):
            name = os.path.normpath(os.fsdecode(path))
            if self.view.access(name) is Access.HIDDEN and name not in self.view.listable:
                return os.fsencode(self.view.shared_memory) + path[len(_SHARED_MEMORY) - 1 :]
        return path

    def access(self, found: Found) -> Access:
        """The access to a file. Pipes, sockets and files in memory are the command's own."""
        path = found.path
        if not path.startswith("/"):
            return Access.WRITABLE
        if path.endswith(" (deleted)"):  # the kernel's mark, or else a part of its name
            if path.startswith("/memfd:"):
                return Access.WRITABLE
            if (before := self.view.access(path.removesuffix(" (deleted)"))) in _GUARDED:
                return before
        return self.view.access(path)

    def may_connect(self, found: Found) -> bool:
        """Whether a socket or FIFO may be used: it is in a writable folder, or a rule names it."""
        named = self.view.rules.get(found.path) is Access.READABLE
        return named or self.access(found) is Access.WRITABLE

    def writable(self, call: Call, start: int, address: int | None, flags: int = 0) -> Found:
        """A file that may be changed. Without an address, it is the descriptor `start` itself."""
        path = b"" if address is None else self.read(call, address)
        if not path and (address is None or flags & EMPTY_PATH):
            found = by_descriptor(call, start)
        else:
            found = resolve(call, start, path, follow=not flags & NO_FOLLOW)
        if self.access(found) is not Access.WRITABLE:
            raise error(errno.EACCES)
        return found

    def entry(self, call: Call, start: int, address: int, *, new: bool) -> tuple[Found, bytes]:
        """The folder and name of an entry that may be created, or else removed or replaced."""
        folder, name = resolve_parent(call, start, self.read(call, address))
        path = folder.child(name)
        if self.view.access(path) is not Access.WRITABLE:
            try:
                os.lstat(name, dir_fd=folder.descriptor)
            except FileNotFoundError:
                raise error(errno.EACCES) from None
            raise error(errno.EEXIST if new else errno.EACCES)  # `mkdir -p` relies on EEXIST
        if not new and self.view.is_pinned(path):
            raise error(errno.EBUSY)
        return folder, name


def use_umask(call: Call) -> None:
    os.umask(call.status(b"Umask", 8))
