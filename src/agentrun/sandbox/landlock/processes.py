"""Keeps the command from acting on processes outside the sandbox, which share its user id."""

import contextlib
import errno
import os
import struct
from collections.abc import Callable

from agentrun.sandbox.landlock.calls import CONTINUE, Call, Handler, c_int
from agentrun.sandbox.landlock.kernel import error

_SA_RESTART = 0x10000000


def is_inside(pid: int) -> bool:
    """Whether a process or thread is the command's. Landlock hides the links of others."""
    try:
        os.readlink(f"/proc/{pid}/cwd")
    except PermissionError:
        return False
    except (FileNotFoundError, ProcessLookupError):  # it has exited
        if not os.path.exists(f"/proc/{pid}"):
            return False
    return not os.path.exists(f"/proc/self/task/{pid}")


def _group_is_inside(group: int) -> bool:
    """One member decides, since a group is within one session, and the command has its own."""
    if is_inside(group):
        return True
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.getpgid(pid) == group and is_inside(pid):
                return True
    return False


def _on_target(pid: int) -> int:
    """Let a call on a process, or on the group -PID, go on if that is inside."""
    if pid == -1:
        raise error(errno.EPERM)
    if pid == 0 or (is_inside(pid) if pid > 0 else _group_is_inside(-pid)):
        return CONTINUE
    os.kill(pid, 0)  # says so if it does not exist
    raise error(errno.EPERM)


def _on_priority(process: int) -> Callable[..., int]:
    """`process` is the call's code for one process. The next is for a group, then for a user."""

    def handler(_: Call, which: int, who: int, *__: int) -> int:
        if c_int(which) not in (process, process + 1):
            raise error(errno.EPERM)
        return _on_target(c_int(who) if c_int(which) == process else -c_int(who))

    return handler


def _on_child_handler(call: Call, _: int, action: int, *__: int) -> int:
    """Make dash restart the calls that SIGCHLD interrupts.

    A signal can interrupt any call that waits for the supervisor. Other shells and runtimes ask
    for a restart. dash does not, so `kill $a $b` would fail on `$b` when `$a` ends.
    """
    with contextlib.suppress(OSError):
        if action and os.readlink(f"/proc/{call.thread}/exe").endswith("/dash"):
            (flags,) = struct.unpack("Q", call.read(action + 8, 8))
            call.write(action + 8, struct.pack("Q", flags | _SA_RESTART))
    return CONTINUE


#: Calls whose first argument is the target.
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
SETTINGS = (
    *("prlimit64", "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"),
)
HANDLERS: dict[str, Handler] = {
    **dict.fromkeys((*SIGNALS, *SETTINGS), lambda _, pid, *__: _on_target(c_int(pid))),
    "setpriority": _on_priority(0),
    "ioprio_set": _on_priority(1),
    "fcntl": lambda _, fd, command, owner, *__: _on_target(c_int(owner)),
    "rt_sigaction": _on_child_handler,
}
