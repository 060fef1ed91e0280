"""Makes the system calls that Python has no function for."""

import ctypes
import os

from agentrun.sandbox.seccomp.numbers import NATIVE

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long
_syscall.argtypes = [ctypes.c_void_p] * 7
_UNUSED = (0,) * 6


def syscall(name: str, *args: object) -> int:
    """Raises `OSError`. An argument is a number, bytes or None."""
    result: int = _syscall(NATIVE[name], *args, *_UNUSED[len(args) :])
    if result < 0:
        raise error(ctypes.get_errno())
    return result


def error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def landlock_abi() -> int:
    """The newest version of Landlock that the kernel has. Raises `OSError` if it has none."""
    return syscall("landlock_create_ruleset", None, 0, 1)
