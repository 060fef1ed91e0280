"""Restricts the supervisor, and then the command, with Landlock."""

import contextlib
import fcntl
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from itertools import chain

from agentrun.sandbox.landlock.kernel import syscall
from agentrun.sandbox.landlock.view import DEVICES, View
from agentrun.sandbox.policy import Access

#: From this version on, Landlock keeps signals inside.
ABI_SCOPES = 6
_ABI_TRUNCATE, _ABI_TCP = 3, 4
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_SOCK, _MAKE_BLOCK, _TRUNCATE = 1 << 6, 1 << 9, 1 << 11, 1 << 14
_ALL = (1 << 15) - 1
_READ, _WRITE = _READ_FILE | _EXECUTE, _WRITE_FILE | _TRUNCATE
_CONNECT_TCP, _ALL_SCOPES = 2, 3
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
_CAPABILITY_VERSION = 0x20080522


def restrict_supervisor(view: View, abi: int) -> None:
    """Limit this process to what the command may ask of it. It must have no other thread."""
    with contextlib.suppress(OSError):  # past the last capability, or not root
        for capability in range(64):
            syscall("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    syscall("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
    syscall("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    grants = [(path, _READ) for path in (*view.readable_trees(), *view.copies.values())]
    grants += [(path, _ALL & ~_MAKE_CHAR & ~_MAKE_BLOCK) for path in _writable(view)]
    shared = (*DEVICES, "/dev/ptmx", "/dev/pts", "/proc")
    grants += [(path, _READ_FILE | _WRITE) for path in shared]
    _restrict(abi, chain(_opened([*grants, ("/", _READ_DIR)]), _stdio()))


def restrict_command(view: View, abi: int) -> None:
    """Leave this process only what the supervisor cannot do for it: run programs, bind sockets."""
    grants = [("/", _READ), *((path, _MAKE_SOCK) for path in _writable(view))]
    _restrict(abi, _opened(grants), _CONNECT_TCP if abi >= _ABI_TCP else 0)


def _writable(view: View) -> list[str]:
    return [path for path, access in view.rules.items() if access is Access.WRITABLE]


def _opened(grants: Iterable[tuple[str, int]]) -> Iterator[tuple[int, int]]:
    """Each descriptor is closed when the next is taken. A link is granted, not its target."""
    for path, rights in grants:
        try:
            handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        yield handle, rights
        os.close(handle)


def _stdio() -> Iterator[tuple[int, int]]:
    """The files and terminals that /dev/stdout and the like lead to."""
    rights = {os.O_RDONLY: _READ_FILE, os.O_WRONLY: _WRITE, os.O_RDWR: _READ_FILE | _WRITE}
    for number in range(3):
        found = os.fstat(number)
        if stat.S_ISCHR(found.st_mode) or (stat.S_ISREG(found.st_mode) and found.st_nlink):
            yield number, rights[fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE]


def _restrict(abi: int, grants: Iterable[tuple[int, int]], network: int = 0) -> None:
    handled = _ALL if abi >= _ABI_TRUNCATE else _ALL & ~_TRUNCATE
    attributes = struct.pack("QQQ", handled, network, _ALL_SCOPES if abi >= ABI_SCOPES else 0)
    ruleset = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    for handle, rights in grants:
        if not stat.S_ISDIR(os.fstat(handle).st_mode):
            rights &= _READ | _WRITE
        if rights := rights & handled:
            syscall("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights, handle), 0)
    syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
