"""Creates, removes, renames and links the entries of folders for the command."""

import errno
import os

from agentrun.sandbox.landlock.calls import Call, Handler, c_int
from agentrun.sandbox.landlock.kernel import error, syscall
from agentrun.sandbox.landlock.paths import EMPTY_PATH, NO_FOLLOW, Paths, use_umask
from agentrun.sandbox.landlock.resolve import AT_CWD, Found

_REMOVE_FOLDER, _FOLLOW = 0x200, 0x400


class Entries:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    def handlers(self) -> dict[str, Handler]:
        cwd = AT_CWD
        return {
            "mkdirat": self._mkdir,
            "mkdir": lambda call, *args: self._mkdir(call, cwd, *args),
            "mknodat": self._mknod,
            "mknod": lambda call, *args: self._mknod(call, cwd, *args),
            "unlinkat": self._unlink,
            "unlink": lambda call, path, *_: self._unlink(call, cwd, path, 0),
            "rmdir": lambda call, path, *_: self._unlink(call, cwd, path, _REMOVE_FOLDER),
            "symlinkat": self._symlink,
            "symlink": lambda call, text, path, *_: self._symlink(call, text, cwd, path),
            "linkat": self._link,
            "link": lambda call, old, new, *_: self._link(call, cwd, old, cwd, new, 0),
            "renameat2": self._rename,
            "renameat": lambda call, *args: self._rename(call, *args[:4], 0),
            "rename": lambda call, old, new, *_: self._rename(call, cwd, old, cwd, new, 0),
        }

    def _mkdir(self, call: Call, at: int, path: int, mode: int, *_: int) -> int:
        folder, name = self._paths.entry(call, at, path, new=True)
        use_umask(call)
        return syscall("mkdirat", folder.descriptor, name, mode)

    def _mknod(self, call: Call, at: int, path: int, mode: int, device: int, *_: int) -> int:
        folder, name = self._paths.entry(call, at, path, new=True)
        use_umask(call)
        return syscall("mknodat", folder.descriptor, name, mode, device)

    def _unlink(self, call: Call, at: int, path: int, flags: int, *_: int) -> int:
        folder, name = self._paths.entry(call, at, path, new=False)
        return syscall("unlinkat", folder.descriptor, name, flags)

    def _symlink(self, call: Call, text: int, at: int, path: int, *_: int) -> int:
        folder, name = self._new_link(call, at, path)
        return syscall("symlinkat", call.text(text), folder.descriptor, name)

    def _link(
        self, call: Call, old_at: int, old: int, at: int, new: int, flags: int, *_: int
    ) -> int:
        folder, name = self._new_link(call, at, new)
        how = flags & EMPTY_PATH | (0 if flags & _FOLLOW else NO_FOLLOW)
        try:
            source = self._paths.writable(call, old_at, old, how)
        except PermissionError:  # a second name would make it writable; tools then copy it
            raise error(errno.EXDEV) from None
        return syscall("linkat", AT_CWD, os.fsencode(source.link), folder.descriptor, name, _FOLLOW)

    def _rename(self, call: Call, *args: int) -> int:
        old_at, old, new_at, new, flags = args[:5]
        source, old_name = self._paths.entry(call, old_at, old, new=False)
        target, name = self._paths.entry(call, new_at, new, new=False)
        places = (source.descriptor, old_name, target.descriptor, name)
        return syscall("renameat2", *places, c_int(flags))

    def _new_link(self, call: Call, at: int, path: int) -> tuple[Found, bytes]:
        """A link may not stand for a missing folder on the way to a path that has a rule."""
        folder, name = self._paths.entry(call, at, path, new=True)
        if self._paths.view.is_pinned(folder.child(name)):
            raise error(errno.EEXIST)
        return folder, name
