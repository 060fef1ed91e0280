"""Starts a command under bubblewrap. Linux only.

The command starts only after a handshake from inside. By then the sandbox is known to stand, and
it is tied to our life. Until then a watcher stands in: should we die in those milliseconds,
bubblewrap's child would wait for ever to be let go.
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
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Process, reap, spawn, unavailable, watched_group

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_FIRST_PORT = 29170  # below the ephemeral range, and no well-known service's
_START_S = 60
_READY = b"agentrun:ready\n"
# The sandbox's process 1. It reaps orphans, and its exit kills all. As bubblewrap waits for it,
# bubblewrap's exit proves that nothing is left. 2 is our line, and 4 the command's stderr.
_INIT = (
    f"echo {_READY.decode().strip()} >&2; read -r _ <&2 || exit; trap : INT TERM HUP; "
    '(exec "$@" 2>&4 4>&-); exit'
)


class Bubblewrap:
    name = "bubblewrap"
    home = mounts.HOME
    tmp = mounts.TMP

    def __init__(self, program: str, policy: Policy, host_ports: Sequence[int]) -> None:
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
        warden = 0
        try:
            with theirs, watched_group() as group:
                warden = self._spawn(argv, env, stdio, theirs.fileno(), group)
                theirs.close()
                load_setns()  # while bubblewrap mounts
                leader = _await_ready(line)
                ports = (self.gateway_port, self.proxy_port, self._host_ports)
                listeners = listen_inside(leader, *ports)
                line.sendall(b"\n")
        except BaseException as error:
            line.close()
            if warden:
                with suppress(ProcessLookupError):
                    os.kill(warden, signal.SIGKILL)
                reap(warden)
            # A shortage is no reason to run without a sandbox, as `relax` would.
            if isinstance(error, OSError) and not is_shortage(error):
                raise cannot_start(str(error)) from None
            raise
        return Process(warden, line, leader, listeners)

    def close(self) -> None:
        """Nothing is held before `start`, and the process owns what is held after."""

    def _spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        stdio: Sequence[int],
        line: int,
        group: int,
    ) -> int:
        args = b"".join(system_bytes(arg) + b"\0" for arg in self._args(env))
        command = [self._program, "--args", "5", "/bin/sh", "-c", _INIT, "agentrun", *argv]
        ours, theirs = socket.socketpair()  # conda's Python has no `memfd_create`
        with ours:
            with theirs:
                ends = (*stdio[:2], line, line, stdio[2], theirs.fileno())
                warden = spawn(command, {}, ends, group)
            with suppress(ConnectionError):  # it has died, and its complaint is on the line
                ours.sendall(args, socket.MSG_NOSIGNAL)
                ours.shutdown(socket.SHUT_WR)
        return warden

    def _args(self, env: Mapping[str, str]) -> list[str]:
        """They hold the environment's values, so they go by descriptor and not in an argv."""
        args = [*_ISOLATION, "--as-pid-1", "--info-fd", "3"]
        args += mounts.mounts(self._policy, self._unreadable)
        for name, value in env.items():
            args += ["--setenv", name, value]
        return [*args, "--chdir", self._policy.cwd]


def _await_ready(line: socket.socket) -> int:
    """The host's pid of the sandbox's process 1."""
    said = b""
    line.settimeout(_START_S)
    while not said.endswith(_READY):
        if not (chunk := line.recv(4096)):
            complaint = re.sub(rb"\{[^{}]*\}", b"", said).decode(errors="replace").strip()
            raise OSError(complaint or "bwrap exited without a word")
        said += chunk
    line.settimeout(None)
    if not (leader := re.search(rb'"child-pid": *(\d+)', said)):
        raise OSError("bwrap did not name its child")
    return int(leader[1])


def cannot_start(cause: str) -> Rejected:
    message = f"the sandbox cannot start ({' '.join(cause.split())})"
    if "Unknown option" in cause:
        message += "; install bubblewrap 0.8 or later"
    elif re.search("namespace|uid map|loopback|mount proc|not permitted|without a word", cause):
        message += (
            "; allow user namespaces: under AppArmor (Ubuntu 24.04 and later) with "
            "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, in Docker with "
            "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined`"
        )
    return unavailable(message)
