"""Sees which files and folders of a checkout are opened, with inotify. Linux only."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

CAN_WATCH = sys.platform == "linux"
_IN_OPEN, _IN_Q_OVERFLOW, _IN_ISDIR = 0x20, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


class OpenWatcher:
    """Watches the given folders, but not the folders that are created in them.

    Paths are relative to the root. A folder's path ends with a slash, and the root's is empty.
    """

    def __init__(self, root: str, folders: Iterable[str]) -> None:
        self.opened: set[str] = set()
        #: Whether the kernel dropped events, so that any file may have been opened.
        self.overflowed = False
        #: Why nothing can be seen, on Linux.
        self.error: str | None = None
        self._folders: dict[int, str] = {}
        self._descriptor = -1
        try:
            if CAN_WATCH:
                self._watch(root, folders)
        except OSError as error:
            self.close()
            self.error = str(error)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Only what is opened in this block counts."""
        for _ in self._events():
            pass
        yield
        for watch, mask, name in self._events():
            self.overflowed |= bool(mask & _IN_Q_OVERFLOW)
            if mask & _IN_OPEN:
                slash = "/" if name and mask & _IN_ISDIR else ""
                self.opened.add(self._folders[watch] + name + slash)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1

    def _watch(self, root: str, folders: Iterable[str]) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = _checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        for folder in folders:
            path = os.fsencode(f"{root}/{folder}")
            watch = _checked(libc.inotify_add_watch(self._descriptor, path, _IN_OPEN))
            self._folders[watch] = folder

    def _events(self) -> Iterator[tuple[int, int, str]]:
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                data, at = os.read(self._descriptor, 1 << 16), 0
                while at < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    yield watch, mask, os.fsdecode(data[at - length : at].rstrip(b"\0"))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(f"inotify: {os.strerror(ctypes.get_errno())}")
    return result
