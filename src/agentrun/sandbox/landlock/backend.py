"""Starts a command under Landlock and seccomp, below its supervisor. Linux only."""

import errno
import os
import socket
import sys
from collections.abc import Sequence
from typing import Any

from agentrun.errors import Rejected
from agentrun.sandbox.host.backend import Unconfined
from agentrun.sandbox.landlock.kernel import landlock_abi
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import unavailable
from agentrun.sandbox.seccomp.numbers import NATIVE

#: Before this version, which came with Linux 5.19, no file can be moved to another folder.
_OLDEST_ABI = 2
_START = (
    "import os, sys; sys.path.append(sys.argv[1]); "
    "from agentrun.sandbox.landlock.supervisor import main; os._exit(main())"
)


class Landlock(Unconfined):
    name = "landlock"
    warnings: tuple[str, ...] = (
        "under Landlock only $TMPDIR is writable, not /tmp; ports on localhost are shared with "
        "this machine; hidden or denied files still show their names and sizes; and a denied "
        "program in a writable folder can be run",
    )
    _command = "_landlock"

    def __init__(self, policy: Policy, host_ports: Sequence[int], most_abi: int | None) -> None:
        self.abi = min(_kernel_abi(), most_abi or sys.maxsize)
        super().__init__(policy, host_ports)
        # The host's own server has the port, so the supervisor redirects connections to these.
        listeners = [socket.create_server(("127.0.0.1", 0), backlog=512) for _ in host_ports]
        ports = {
            each.getsockname()[1]: port for each, port in zip(listeners, host_ports, strict=True)
        }
        self._listeners = self._listeners._replace(host_ports=listeners, forwarded=ports)

    def _python_args(self) -> list[str]:
        return ["-c", _START, os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))]

    def _settings(self) -> Any:
        shared_memory = os.path.join(os.path.dirname(self._policy.home), "shm")
        os.makedirs(shared_memory, 0o700, exist_ok=True)
        routes = {port: ours for ours, port in self._listeners.forwarded.items()}
        routes |= {port: port for port in (self.gateway_port, self.proxy_port)}
        paths = {name: each for name, each in self._policy._asdict().items() if name != "mounts"}
        return paths, shared_memory, routes, self.abi

    def _cannot_start(self, program: str, error: OSError) -> Rejected:
        return unavailable(f"Landlock cannot start ({error}); run agentrun outside other sandboxes")


def _kernel_abi() -> int:
    if not NATIVE or sys.maxsize < 1 << 32:
        raise unavailable("the Landlock sandbox needs a 64-bit x86 or Arm machine")
    try:
        abi = landlock_abi()
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            fix = "add it to `lsm=` on the kernel's command line"
            raise unavailable(f"Landlock is turned off; {fix}") from None
        abi = 0
    if abi < _OLDEST_ABI:
        raise unavailable("Landlock needs Linux 5.19 or later, and a container that allows it")
    return abi
