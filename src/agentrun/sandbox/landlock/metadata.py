"""Changes modes, owners, times, sizes and extended attributes for the command.

Landlock does not cover most of these, so only the supervisor's check keeps them inside.
"""

import errno
import os
import stat
import struct
from collections.abc import Callable
from functools import partial

from agentrun.sandbox.landlock.calls import Call, Handler, c_int
from agentrun.sandbox.landlock.kernel import error, syscall
from agentrun.sandbox.landlock.paths import NO_FOLLOW, Paths
from agentrun.sandbox.landlock.resolve import AT_CWD, Found

#: Takes the call, the checked file and the remaining arguments.
_Change = Callable[..., int]
_TIMES = struct.Struct("4q")


def _chmod(_: Call, file: Found, mode: int, *__: int) -> int:
    if stat.S_ISLNK(os.fstat(file.descriptor).st_mode):
        raise error(errno.EOPNOTSUPP)
    return syscall("fchmodat", AT_CWD, file.link.encode(), mode)


def _chown(_: Call, file: Found, user: int, group: int, *__: int) -> int:
    return syscall("fchownat", AT_CWD, file.link.encode(), user, group, 0)


def _truncate(_: Call, file: Found, size: int, *__: int) -> int:
    return syscall("truncate", file.link.encode(), size)


def _set_times(call: Call, file: Found, times: int, *_: int, unit: int = 1) -> int:
    """`unit` is the nanoseconds in the call's fraction of a second, or 0 if it has no fraction."""
    given = None
    if times and unit:
        read, read_part, changed, changed_part = _TIMES.unpack(call.read(times, _TIMES.size))
        given = _TIMES.pack(read, read_part * unit, changed, changed_part * unit)
    elif times:
        read, changed = struct.unpack("2q", call.read(times, 16))
        given = _TIMES.pack(read, 0, changed, 0)
    return syscall("utimensat", AT_CWD, file.link.encode(), given, 0)


def _set_attribute(call: Call, file: Found, name: int, value: int, size: int, *rest: int) -> int:
    data = call.read(value, size)
    return syscall("setxattr", file.link.encode(), call.text(name), data, size, c_int(rest[0]))


def _remove_attribute(call: Call, file: Found, name: int, *_: int) -> int:
    return syscall("removexattr", file.link.encode(), call.text(name))


def handlers(paths: Paths) -> dict[str, Handler]:
    def by_path(change: _Change, flags: int = 0) -> Handler:
        return lambda call, path, *rest: change(
            call, paths.writable(call, AT_CWD, path, flags), *rest
        )

    def by_descriptor(change: _Change) -> Handler:
        return lambda call, file, *rest: change(call, paths.writable(call, file, None), *rest)

    def in_folder(change: _Change, flags_at: int | None = None) -> Handler:
        def handler(call: Call, *args: int) -> int:
            flags = args[flags_at] if flags_at else 0
            return change(call, paths.writable(call, args[0], args[1] or None, flags), *args[2:])

        return handler

    return {
        "chmod": by_path(_chmod),
        "fchmod": by_descriptor(_chmod),
        "fchmodat": in_folder(_chmod),
        "fchmodat2": in_folder(_chmod, 3),
        "chown": by_path(_chown),
        "lchown": by_path(_chown, NO_FOLLOW),
        "fchown": by_descriptor(_chown),
        "fchownat": in_folder(_chown, 4),
        "truncate": by_path(_truncate),
        "utime": by_path(partial(_set_times, unit=0)),
        "utimes": by_path(partial(_set_times, unit=1000)),
        "futimesat": in_folder(partial(_set_times, unit=1000)),
        "utimensat": in_folder(_set_times, 3),
        "setxattr": by_path(_set_attribute),
        "lsetxattr": by_path(_set_attribute, NO_FOLLOW),
        "fsetxattr": by_descriptor(_set_attribute),
        "removexattr": by_path(_remove_attribute),
        "lremovexattr": by_path(_remove_attribute, NO_FOLLOW),
        "fremovexattr": by_descriptor(_remove_attribute),
    }
