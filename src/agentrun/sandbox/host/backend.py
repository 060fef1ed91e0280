"""Starts a command on the host's network under the watchdog, in Seatbelt or with no sandbox."""

import marshal
import os
import socket
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from agentrun._base import selfexec
from agentrun._base.text import system_bytes
from agentrun.errors import Rejected, is_shortage
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Listeners, Process, reap, spawn, unavailable


class Unconfined:
    name = "none"
    warnings: tuple[str, ...] = ()
    #: The binary's hidden command that starts the watchdog.
    _command = "_watchdog"

    def __init__(self, policy: Policy, host_ports: Sequence[int]) -> None:
        self._policy = policy
        self._host_ports = host_ports
        self.home, self.tmp = policy.home, policy.tmp
        gateway, proxy = (socket.create_server(("127.0.0.1", 0), backlog=512) for _ in range(2))
        self._listeners = Listeners(gateway, proxy)
        self.gateway_port: int = gateway.getsockname()[1]
        self.proxy_port: int = proxy.getsockname()[1]

    def start(self, argv: Sequence[str], env: Mapping[str, str], stdio: Sequence[int]) -> Process:
        line, theirs = socket.socketpair()
        child = 0
        try:
            with theirs:
                child = spawn(*self._watchdog(), (*stdio, theirs.fileno()))
            words = list(map(system_bytes, self._wrap(argv)))
            values = {system_bytes(name): system_bytes(value) for name, value in env.items()}
            cwd = os.fsencode(self._policy.cwd)
            line.sendall(marshal.dumps((words, values, cwd, self._settings())))
            if not (answer := line.recv(1024)).isdigit():
                raise OSError(answer.decode(errors="replace") or "its watchdog died")
        except BaseException as error:
            line.close()
            if child:
                reap(child)
            if isinstance(error, OSError) and not is_shortage(error):
                raise self._cannot_start(argv[0], error) from None
            raise
        return Process(child, line, int(answer), self._listeners)

    def close(self) -> None:
        self._listeners.close()

    def _watchdog(self) -> tuple[list[str], dict[str, str]]:
        """The watchdog's argv and environment. It gets only what this Python needs to start."""
        needed = ("LD_LIBRARY_PATH", "DYLD_", "LANG", "LC_")
        env = {name: value for name, value in os.environ.items() if name.startswith(needed)}
        if selfexec.FROZEN:
            return selfexec.command(self._command), env
        return [sys.executable, "-I", "-S", *self._python_args()], env

    def _python_args(self) -> list[str]:
        return [os.path.join(os.path.dirname(__file__), "watchdog.py")]

    def _settings(self) -> Any:
        return None

    def _wrap(self, argv: Sequence[str]) -> list[str]:
        return list(argv)

    def _cannot_start(self, program: str, error: OSError) -> Rejected:
        return Rejected(f"cannot start {program}: {error}")


class Seatbelt(Unconfined):
    name = "seatbelt"

    def _wrap(self, argv: Sequence[str]) -> list[str]:
        from agentrun.sandbox.host import seatbelt

        ports = (self.gateway_port, self.proxy_port, *self._host_ports)
        return seatbelt.command(self._policy, ports, argv)

    def _cannot_start(self, program: str, error: OSError) -> Rejected:
        return unavailable(f"the sandbox cannot start ({error})")
