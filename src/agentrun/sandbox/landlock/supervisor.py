"""The supervisor's program: a watchdog that also confines the command and answers its calls."""

import os
import resource
import signal
import socket
import threading

from agentrun.sandbox.host import watchdog
from agentrun.sandbox.landlock import calls, metadata, processes, rules, ruleset
from agentrun.sandbox.landlock.entries import Entries
from agentrun.sandbox.landlock.ipc import Ipc
from agentrun.sandbox.landlock.opening import Opener
from agentrun.sandbox.landlock.paths import Paths
from agentrun.sandbox.landlock.sockets import Sockets
from agentrun.sandbox.landlock.view import View
from agentrun.sandbox.policy import Policy


def main() -> int:
    argv, env, cwd, (fields, shared_memory, routes, abi) = watchdog.receive()
    confinement = _Confinement(View(Policy(**fields), shared_memory), routes, abi)
    try:
        return watchdog.run(argv, env, cwd, confinement)
    finally:
        confinement.ipc.close()


class _Confinement(watchdog.Hooks):
    def __init__(self, view: View, routes: dict[int, int], abi: int) -> None:
        self._view = view
        self._abi = abi
        self.ipc = Ipc()
        paths = Paths(view)
        self._handlers = {
            **Opener(paths).handlers(),
            **Entries(paths).handlers(),
            **metadata.handlers(paths),
            **Sockets(paths, routes).handlers(),
            **self.ipc.handlers(),
            **processes.HANDLERS,
        }
        self._ours, self._theirs = socket.socketpair()

    def before_fork(self) -> None:
        ruleset.restrict_supervisor(self._view, self._abi)

    def in_child(self) -> None:
        ruleset.restrict_command(self._view, self._abi)
        listener = calls.install_filter(rules.program(self._handlers, self._abi))
        socket.send_fds(self._theirs, [b"+"], [listener])
        os.close(listener)
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
            socket.socket().close()
        except OSError as error:
            raise OSError(f"its supervisor cannot act for it: {error.strerror}") from None

    def in_parent(self) -> None:
        self._theirs.close()
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        for listener in socket.recv_fds(self._ours, 1, 1)[1]:
            # The thread inherits this mask. A signal would cut an answer short.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            threading.Thread(
                target=calls.serve, args=(listener, self._handlers), daemon=True
            ).start()
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
