"""Starts a command under bubblewrap. Linux only.

The command starts only after a handshake from inside. From then on the sandbox is known to work,
and it dies when agentrun dies. Before that, `watched_group` kills it if agentrun dies: otherwise
bubblewrap's child would wait for the handshake for ever.
"""

import os
import re
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress

from agentrun._base.text import system_bytes
from agentrun.errors import Rejected, is_shortage
from agentrun.sandbox.bubblewrap import mounts
from agentrun.sandbox.bubblewrap.netns import listen_inside, load_setns
from agentrun.sandbox.bubblewrap.probe import Record
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Process, reap, spawn, unavailable, watched_group
from agentrun.sandbox.seccomp import unneeded
from agentrun.sandbox.seccomp.numbers import TABLES
from agentrun.sandbox.seccomp.program import compile_rules

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_FIRST_PORT = 29170  # below the ephemeral range, and no well-known service's
_START_S = 60
_READY = b"agentrun:ready\n"
# The sandbox's process 1. It reaps orphans, and its exit kills everything inside. bubblewrap waits
# for it, so its exit proves that nothing is left. Descriptor 2 is our socket; 4 is the real stderr.
_INIT = (
    f"echo {_READY.decode().strip()} >&2; read -r _ <&2 || exit; trap : INT TERM HUP; "
    '(exec "$@" 2>&4 4>&-); exit'
)


class Bubblewrap:
    name = "bubblewrap"
    warnings: tuple[str, ...] = ()
    home = mounts.HOME
    tmp = mounts.TMP

    def __init__(
        self, program: str, policy: Policy, host_ports: Sequence[int], record: Record
    ) -> None:
        self.record = record
        self._program = program
        self._policy = policy
        self._host_ports = host_ports
        free = (port for port in range(_FIRST_PORT, 1 << 16) if port not in host_ports)
        self.gateway_port, self.proxy_port = next(free), next(free)
        self._unreadable = os.path.join(os.path.dirname(policy.home), "unreadable")
        if not os.path.exists(self._unreadable):
            os.close(os.open(self._unreadable, os.O_CREAT, 0))

    def start(self, argv: Sequence[str], env: Mapping[str, str], stdio: Sequence[int]) -> Process:
        line, theirs = socket.socketpair()
        child = 0
        try:
            with theirs, watched_group() as group:
                child = self._spawn(argv, self._args(env), stdio, theirs.fileno(), group)
                theirs.close()
                # While bubblewrap mounts, load what the next step and the clean-up will need.
                load_setns()
                with suppress(OSError, ImportError):
                    import shutil  # noqa: F401
                leader = _await_ready(line)
                ports = (self.gateway_port, self.proxy_port, self._host_ports)
                listeners = listen_inside(leader, *ports)
                line.sendall(b"\n")
        except BaseException as error:
            line.close()
            if child:
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
                reap(child)
            # A shortage is no reason to run without a sandbox, as `relax` would.
            if isinstance(error, OSError) and not is_shortage(error):
                self.record.forget()  # so that the next run tries it before it is chosen
                raise _cannot_start(str(error)) from None
            raise
        return Process(child, line, leader, listeners)

    def close(self) -> None:
        """Nothing is open before `start`, and afterwards the `Process` owns everything."""

    def _spawn(
        self, argv: Sequence[str], options: list[str], stdio: Sequence[int], line: int, group: int
    ) -> int:
        command = [self._program, "--args", "5", "/bin/sh", "-c", _INIT, "agentrun", *argv]
        if wanted := self._policy.mounts.overlays:
            from agentrun.sandbox.bubblewrap import overlays

            command, options = overlays.mounting(wanted) + command, overlays.as_caller() + options
        args = b"".join(system_bytes(arg) + b"\0" for arg in options)
        ours, theirs = socket.socketpair()  # conda's Python has no `memfd_create`
        with ours:
            with theirs, _filter() as program:
                ends = (*stdio[:2], line, line, stdio[2], theirs.fileno(), program.fileno())
                child = spawn(command, {}, ends, group)
            with suppress(ConnectionError):  # it has died, and `_await_ready` reads its error
                ours.sendall(args, socket.MSG_NOSIGNAL)
                ours.shutdown(socket.SHUT_WR)
        return child

    def _args(self, env: Mapping[str, str]) -> list[str]:
        """bwrap's options. They contain secrets, so they are sent over a descriptor, not argv."""
        args = [*_ISOLATION, "--as-pid-1", "--info-fd", "3"]
        args += ["--seccomp", "6"] if TABLES else []
        args += mounts.mounts(self._policy, self._unreadable)
        for name, value in env.items():
            args += ["--setenv", name, value]
        return [*args, "--chdir", self._policy.mounts.inside(self._policy.cwd)]


def _filter() -> socket.socket:
    """A socket from which bubblewrap can read the seccomp program."""
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(compile_rules(unneeded.RULES, TABLES))
    return theirs


def _await_ready(line: socket.socket) -> int:
    """Wait for the handshake. Return the host's pid of the sandbox's process 1."""
    output = b""
    line.settimeout(_START_S)
    while not output.endswith(_READY):
        if not (chunk := line.recv(4096)):
            message = re.sub(rb"\{[^{}]*\}", b"", output).decode(errors="replace").strip()
            raise OSError(message or "bwrap exited with no message")
        output += chunk
    line.settimeout(None)
    if not (leader := re.search(rb'"child-pid": *(\d+)', output)):
        raise OSError("bwrap did not report its child's pid")
    return int(leader[1])


def _cannot_start(cause: str) -> Rejected:
    message = f"bubblewrap cannot start ({' '.join(cause.split())})"
    if "Unknown option" in cause:
        message += "; install bubblewrap 0.8 or later"
    elif re.search("namespace|uid map|loopback|mount proc|not permitted|with no message", cause):
        message += "; it needs user namespaces"
    return unavailable(message)
