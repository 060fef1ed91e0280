"""The watchdog of a run that has no PID namespace. A separate, stdlib-only program.

It starts the command and, when that exits or the supervisor dies, kills every descendant that it
can find. On Linux it adopts orphans. Elsewhere it polls for descendants, and may miss some.
Descriptor 3 is a socket to the supervisor: it receives the command and returns a pid or an error.
"""

import contextlib
import marshal
import os
import select
import signal
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

_LINE = 3
_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.25
_LINUX = sys.platform == "linux"


class Hooks:
    """Steps that a back end adds to the start. An `OSError` in the first two is reported."""

    def before_fork(self) -> None: ...

    def in_child(self) -> None: ...

    def in_parent(self) -> None: ...


def main() -> int:
    argv, env, cwd, _ = receive()
    return run(argv, env, cwd, Hooks())


def receive() -> "tuple[list[bytes], dict[bytes, bytes], bytes, Any]":
    """The command, its environment and folder, and the back end's settings."""
    os.set_inheritable(_LINE, False)
    with open(_LINE, "rb", closefd=False) as line:
        argv, env, cwd, settings = marshal.load(line)
    return argv, env, cwd, settings


def run(argv: list[bytes], env: dict[bytes, bytes], cwd: bytes, hooks: Hooks) -> int:
    if _LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for signum in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda *_: None)
    try:
        hooks.before_fork()
    except OSError as error:
        os.write(_LINE, str(error).encode())
        return 127
    leader = _start(argv, env, cwd, hooks)
    known: dict[int, str] = {}
    try:
        return _watch(leader, woken, known)
    finally:
        _kill_all(leader, known)


def _start(argv: list[bytes], env: dict[bytes, bytes], cwd: bytes, hooks: Hooks) -> int:
    done, pending = os.pipe()  # closes on exec
    if not (leader := os.fork()):
        try:
            os.setsid()
            os.chdir(cwd)
            for signum in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(signum, signal.SIG_DFL)
            hooks.in_child()
            os.execve("/bin/sh", [b"agentrun", b"-c", b'exec "$@"', b"agentrun", *argv], env)
        except OSError as error:
            os.write(pending, str(error).encode())
        finally:
            os._exit(127)
    os.close(pending)
    hooks.in_parent()
    with contextlib.suppress(OSError):  # a supervisor that died is noticed in `_watch`
        os.write(_LINE, os.read(done, 1024) or b"%d" % leader)
    return leader


def _watch(leader: int, woken: int, known: dict[int, str]) -> int:
    while True:
        ready, _, _ = select.select([_LINE, woken], [], [], None if _LINUX else _POLL_S)
        if _LINE in ready:
            return 128 + signal.SIGKILL
        if ready:
            os.read(woken, 4096)
        if not _LINUX:
            _update_descendants(known)
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[0] == leader:
                code = os.waitstatus_to_exitcode(child[1])
                return code if code >= 0 else 128 - code


def _kill_all(leader: int, known: dict[int, str]) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    for _ in range(500):  # a process that we may not signal must not block us for ever
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            if _LINUX:  # every descendant would be, or be under, a child
                return
        if not _update_descendants(known) and not _LINUX:
            return
        for pid in known:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        select.select([], [], [], 0.005)


def _update_descendants(known: dict[int, str]) -> dict[int, str]:
    """Update the live descendants. Each has its start time, so a reused pid drops out."""
    table = _proc_table() if _LINUX else _ps_table()
    for pid in [pid for pid in known if table.get(pid, (0, ""))[1] != known[pid]]:
        del known[pid]
    while new := {
        pid: started
        for pid, (parent, started) in table.items()
        if pid not in known and (parent in known or parent == os.getpid())
    }:
        known |= new
    return known


def _proc_table() -> dict[int, tuple[int, str]]:
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].decode().split()
            table[int(name)] = (int(fields[1]), fields[19])
    return table


def _ps_table() -> dict[int, tuple[int, str]]:
    import subprocess

    command = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "lstart="]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ps:
        rows = [row.split(None, 2) for row in ps.communicate()[0].splitlines()]
    return {int(pid): (int(parent), at) for pid, parent, at in rows if int(pid) != ps.pid}


if __name__ == "__main__":
    sys.exit(main())
