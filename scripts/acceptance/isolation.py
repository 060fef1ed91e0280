"""Restricts this process, and every CLI that it starts, to the loopback network."""

import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

_NEW_USER, _NEW_NET = 0x10000000, 0x40000000
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1


def isolate() -> str | None:
    """Isolate, and return the method or None. Call it before any thread or socket exists."""
    if sys.platform != "linux":
        return None
    for flags in (_NEW_NET, _NEW_USER | _NEW_NET):
        if _would_work(flags):
            _enter(flags)
            return "a network namespace of its own"
    return "loopback is all that this machine has" if _has_only_loopback() else None


def _would_work(flags: int) -> bool:
    """Try in a child first: under AppArmor it fails halfway, and cannot be undone."""
    if not (child := os.fork()):
        try:
            _enter(flags)
        except BaseException:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def _enter(flags: int) -> None:
    import ctypes

    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(flags):
        raise OSError(ctypes.get_errno(), "unshare")
    if flags & _NEW_USER:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _control(_SET_FLAGS, "lo", _UP)


def _has_only_loopback() -> bool:
    try:
        up = [name for _, name in socket.if_nameindex() if _control(_GET_FLAGS, name) & _UP]
    except OSError:
        return False
    return up == ["lo"]


def _control(request: int, interface: str, flags: int = 0) -> int:
    layout = struct.Struct("16sH22x")
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, request, layout.pack(interface.encode(), flags))
    return int(layout.unpack(answer)[1])
