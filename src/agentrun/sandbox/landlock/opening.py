"""Opens files for the command."""

import errno
import fcntl
import os
import stat

from agentrun.sandbox.landlock.calls import Call, Handler, c_int
from agentrun.sandbox.landlock.kernel import error
from agentrun.sandbox.landlock.paths import Paths, use_umask
from agentrun.sandbox.landlock.processes import is_inside
from agentrun.sandbox.landlock.resolve import (
    AT_CWD,
    MAX_LINKS,
    Found,
    process_of,
    resolve,
    resolve_parent,
)
from agentrun.sandbox.landlock.terminals import MASTERS, Terminals
from agentrun.sandbox.landlock.view import DEVICES
from agentrun.sandbox.policy import BLOCKED, Access

_CHANGES = os.O_ACCMODE | os.O_TRUNC
_CREATES = os.O_CREAT | os.O_EXCL
#: What debuggers and runtimes write in their own processes' folders.
_PROCESS_FILES = ("mem", "comm", "oom_score_adj", "coredump_filter", "clear_refs")


class Opener:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._view = paths.view
        self._terminals = Terminals()
        #: The access modes of the command's stdio, which it may open again wherever that is.
        self._stdio = {
            (_identity(os.fstat(number)), mode)
            for number in range(3)
            for mode in (os.O_RDONLY, os.O_WRONLY, os.O_RDWR)
            if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE in (mode, os.O_RDWR)
        }

    def handlers(self) -> dict[str, Handler]:
        create = os.O_CREAT | os.O_WRONLY | os.O_TRUNC
        return {
            "openat": self._open,
            "open": lambda call, *args: self._open(call, AT_CWD, *args),
            "creat": lambda call, path, mode, *_: self._open(call, AT_CWD, path, create, mode),
        }

    def _open(
        self, call: Call, at: int, address: int, flags: int, mode: int, *_: int
    ) -> int | None:
        path, flags, mode = self._paths.read(call, address), c_int(flags), mode & 0o7777
        if not flags & os.O_CREAT:
            found = resolve(call, at, path, follow=not flags & os.O_NOFOLLOW)
            return self._open_found(call, found, flags, mode)
        start: int | Found = at
        for _attempt in range(MAX_LINKS):
            folder, name = resolve_parent(call, start, path)
            try:
                return call.hand_over(self._create(call, folder, name, flags, mode), flags)
            except FileExistsError:
                if flags & os.O_EXCL:
                    raise
            try:
                found = resolve(call, folder, name, follow=not flags & os.O_NOFOLLOW)
            except FileNotFoundError:  # a link to a file that is to be created
                start, path = folder, os.readlink(name, dir_fd=folder.descriptor)
                continue
            return self._open_found(call, found, flags, mode)
        raise error(errno.ELOOP)

    def _create(self, call: Call, folder: Found, name: bytes, flags: int, mode: int) -> int:
        if self._view.access(folder.child(name)) is not Access.WRITABLE:
            exists = os.access(name, os.F_OK, dir_fd=folder.descriptor, follow_symlinks=False)
            raise error(errno.EEXIST if exists else errno.EACCES)
        use_umask(call)
        return os.open(name, flags | _CREATES, mode, dir_fd=folder.descriptor)

    def _open_found(self, call: Call, found: Found, flags: int, mode: int) -> int | None:
        facts = os.fstat(found.descriptor)
        if (_identity(facts), flags & os.O_ACCMODE) not in self._stdio or self._truncates(flags):
            found = self._checked(call, found, facts, flags)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            use_umask(call)
        elif flags & os.O_CREAT and stat.S_ISDIR(facts.st_mode):
            raise error(errno.EISDIR)

        def reopen() -> int | None:
            opened = os.open(found.link, flags & ~os.O_CREAT & ~os.O_NOFOLLOW | os.O_NOCTTY, mode)
            if found.path in MASTERS:
                self._terminals.add(opened)
            return call.hand_over(opened, flags)

        if stat.S_ISFIFO(facts.st_mode) and not flags & os.O_NONBLOCK:  # it waits for its other end
            call.answer_later(reopen)
            return None
        return reopen()

    @staticmethod
    def _truncates(flags: int) -> bool:
        """Whether a file that is opened only to be read would be emptied, which Linux allows."""
        return flags & _CHANGES == os.O_TRUNC

    def _checked(self, call: Call, found: Found, facts: os.stat_result, flags: int) -> Found:
        """The file to open for this one. Raises `OSError` if the policy forbids it."""
        path, changes = found.path, flags & _CHANGES
        if stat.S_ISCHR(facts.st_mode) or stat.S_ISBLK(facts.st_mode):
            return self._device(call, found, facts)
        if owner := process_of(path):
            if not is_inside(owner):  # its command line may contain a key
                raise error(errno.ENOENT)
            if path.rpartition("/")[2] in _PROCESS_FILES:
                return found
        access = self._paths.access(found)
        if changes:
            if access is not Access.WRITABLE:
                raise error(errno.EACCES)
        elif copy := self._view.copies.get(path):
            return Found(os.open(copy, os.O_PATH))
        elif access in BLOCKED and path not in self._view.listable:
            raise error(errno.ENOENT if access is Access.HIDDEN else errno.EACCES)
        elif stat.S_ISFIFO(facts.st_mode) and not self._paths.may_connect(found):
            raise error(errno.EACCES)
        return found

    def _device(self, call: Call, found: Found, facts: os.stat_result) -> Found:
        if found.path == "/dev/tty":
            return self._terminals.controlling(call)
        if found.path in DEVICES or found.path in MASTERS:
            return found
        if not (terminal := self._terminals.own(facts.st_rdev)):
            raise error(errno.EACCES)
        return terminal


def _identity(facts: os.stat_result) -> tuple[int, int]:
    return facts.st_dev, facts.st_ino
