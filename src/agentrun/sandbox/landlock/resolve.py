"""Finds the file that a path names for the calling thread, and keeps it open for the check."""

import errno
import os
import stat
import struct

from agentrun.sandbox.landlock.calls import Call, c_int
from agentrun.sandbox.landlock.kernel import error, syscall
from agentrun.sandbox.landlock.processes import is_inside

AT_CWD = -100
_NO_MAGIC_LINKS, _NO_LINKS = 2, 4
_HOW = struct.Struct("QQQ")
MAX_LINKS = 40


class Found:
    """A file that is open only as a location. Its name cannot lead elsewhere any more."""

    __slots__ = ("descriptor", "link", "path")

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        #: A path that leads to this very file, even if that is a symbolic link.
        self.link = f"/proc/self/fd/{descriptor}"
        #: The real path, or a text such as `pipe:[7]`.
        self.path = os.readlink(self.link)

    def __del__(self) -> None:
        os.close(self.descriptor)

    def child(self, name: bytes) -> str:
        return f"{self.path.rstrip('/')}/{os.fsdecode(name.rstrip(b'/'))}"


def process_of(path: str) -> int | None:
    """The process whose folder in /proc contains the path."""
    name = path.split("/", 3)[2] if path.startswith("/proc/") else ""
    return int(name) if name.isdecimal() else None


def by_descriptor(call: Call, descriptor: int) -> Found:
    """The caller's open file, or its working directory."""
    name = "cwd" if c_int(descriptor) == AT_CWD else f"fd/{c_int(descriptor)}"
    try:
        return Found(os.open(f"/proc/{call.thread}/{name}", os.O_PATH))
    except FileNotFoundError:
        raise error(errno.EBADF) from None


def resolve(call: Call, start: "int | Found", path: bytes, *, follow: bool = True) -> Found:
    """Look up a path. If it is relative, it starts in that folder or descriptor of the caller's.

    The kernel does it in one step unless a link leads through /proc, where `self` would be ours.
    """
    base = None
    if not path.startswith(b"/"):
        base = start if isinstance(start, Found) else by_descriptor(call, start)
    folder = base.descriptor if base else AT_CWD
    flags = os.O_PATH | os.O_CLOEXEC | (0 if follow else os.O_NOFOLLOW)
    try:
        return Found(syscall("openat2", folder, path, _HOW.pack(flags, 0, _NO_LINKS), _HOW.size))
    except OSError as failure:
        if failure.errno != errno.ELOOP:
            raise
    try:
        how = _HOW.pack(flags, 0, _NO_MAGIC_LINKS)
        found = Found(syscall("openat2", folder, path, how, _HOW.size))
        if not found.path.startswith("/proc/"):
            return found
    except OSError:
        pass
    return _walk(call, base or Found(os.open("/", os.O_PATH)), path, follow)


def resolve_parent(call: Call, start: "int | Found", path: bytes) -> tuple[Found, bytes]:
    """The folder that contains the path, and its last name with any slashes after it."""
    if not path:
        raise error(errno.ENOENT)
    cut = path.rstrip(b"/").rfind(b"/") + 1
    if not path.strip(b"/"):
        return resolve(call, start, path), b"."
    return resolve(call, start, path[:cut] or b"."), path[cut:]


def _walk(call: Call, here: Found, path: bytes, follow: bool) -> Found:
    names, links = _names(path), 0
    while names:
        name = names.pop()
        entry = Found(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=here.descriptor))
        if not stat.S_ISLNK(os.fstat(entry.descriptor).st_mode) or not (names or follow):
            here = entry
        elif (links := links + 1) > MAX_LINKS:
            raise error(errno.ELOOP)
        elif entry.path == "/proc/self":
            names.append(b"%d" % call.status(b"Tgid"))
        elif entry.path == "/proc/thread-self":
            names += _names(b"%d/task/%d" % (call.status(b"Tgid"), call.thread))
        elif owner := process_of(entry.path):  # it leads to an open file, whatever its text says
            if not is_inside(owner):
                raise error(errno.EACCES)
            here = Found(os.open(name, os.O_PATH, dir_fd=here.descriptor))
        else:
            names += _names(os.readlink(b"", dir_fd=entry.descriptor))
    return here


def _names(path: bytes) -> list[bytes]:
    """The steps of a path, last first. A slash at its end asks for a folder, as `/.` does."""
    names = [b"/"] * path.startswith(b"/") + list(filter(None, path.split(b"/")))
    return [*names, *[b"."] * path.endswith(b"/")][::-1]
