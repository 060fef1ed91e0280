"""The interface of a sandbox, and the process tree that it starts."""

import contextlib
import errno
import fcntl
import os
import signal
import socket
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from agentrun._base.text import system_bytes
from agentrun.errors import Rejected, is_shortage

_DEFAULT_SIGNALS = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGPIPE,
    signal.SIGXFSZ,
    signal.SIGCHLD,
)


class Listeners(NamedTuple):
    """Sockets that the process can connect to on its loopback, and that the host serves."""

    gateway: socket.socket
    proxy: socket.socket
    #: Each is forwarded to a port of the host.
    host_ports: Sequence[socket.socket] = ()
    #: The host's port for a listener's port, where the two differ.
    forwarded: Mapping[int, int] = {}

    def host_port(self, listener: socket.socket) -> int:
        port: int = listener.getsockname()[1]
        return self.forwarded.get(port, port)

    def close(self) -> None:
        for listener in (self.gateway, self.proxy, *self.host_ports):
            listener.close()


class Process:
    """A command's process tree.

    Our direct child is a monitor (bubblewrap or the watchdog) that exits when the tree is gone.
    """

    def __init__(self, child: int, line: socket.socket, leader: int, listeners: Listeners) -> None:
        self._child = child
        self._leader = leader
        #: A socket that reaches end-of-file when the monitor exits.
        self.line = line
        self.listeners = listeners
        self._code: int | None = None

    @property
    def pids(self) -> tuple[int, int]:
        """The monitor and the leader. The command is the leader, or at first its only child."""
        return self._child, self._leader

    def signal(self, signum: int) -> None:
        """Signal the command and what it runs in its own process group."""
        if self._code is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader, signum)

    def kill(self) -> None:
        """Kill the leader. The kernel or the watchdog then kills the rest."""
        self.signal(signal.SIGKILL)

    def ended(self) -> bool:
        """Whether the tree is gone. It blocks unless `line` is readable."""
        try:
            return not self.line.recv(4096)
        except ConnectionError:
            return True

    def finish(self) -> int:
        """Kill what is left, wait for it, and return the exit code: 128 + N for signal N."""
        if self._code is None:
            self.kill()
            self._code = reap(self._child)
            self.line.close()
        return self._code


class Sandbox(Protocol):
    """One sandbox, ready to start one command."""

    name: str
    #: What it cannot enforce, for an agent's run.
    warnings: tuple[str, ...]
    #: The private HOME and temp dir, and the listeners' ports, as the command sees them.
    home: str
    tmp: str
    gateway_port: int
    proxy_port: int

    def start(self, argv: Sequence[str], env: Mapping[str, str], stdio: Sequence[int]) -> Process:
        """The calling thread must outlive the process: bubblewrap dies with it."""

    def close(self) -> None: ...


def spawn(
    argv: Sequence[str], env: Mapping[str, str], descriptors: Sequence[int], group: int = 0
) -> int:
    """Start a program with just these descriptors as 0, 1, ..., in that group or a new one."""
    count = len(descriptors)
    with contextlib.ExitStack() as stack:
        actions: list[tuple[int, ...]] = []
        for number, descriptor in enumerate(descriptors):
            copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, count)  # above the targets
            stack.callback(os.close, copy)
            actions.append((os.POSIX_SPAWN_DUP2, copy, number))
        foreign = [fd for fd in _inheritable() if fd >= count]
        if foreign and 0 < os.sysconf("SC_OPEN_MAX") <= max(foreign):  # libc would not close it
            raise OSError(errno.EMFILE, f"the caller left descriptor {max(foreign)} open")
        actions += [(os.POSIX_SPAWN_CLOSE, fd) for fd in foreign]
        return os.posix_spawn(
            argv[0],
            list(map(system_bytes, argv)),
            env,
            file_actions=actions,
            setpgroup=group,
            setsigmask=(),
            setsigdef=_DEFAULT_SIGNALS,
        )


@contextlib.contextmanager
def watched_group() -> Iterator[int]:
    """A process group that is killed if the block raises, or if we die in it."""
    theirs, ours = os.pipe()
    with open(ours, "wb"):
        with open(theirs, "rb"):
            watcher = spawn(["/bin/sh", "-c", "read -r _; kill -s KILL 0"], {}, [theirs])
        target = -watcher
        try:
            yield watcher
            target = watcher
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(target, signal.SIGKILL)
            reap(watcher)


def output_of(argv: Sequence[str], env: Mapping[str, str], seconds: float = 30) -> bytes:
    """Run a short program and return its stdout. It is empty after a failure to start or finish."""
    import subprocess

    try:  # in its own process group, so that Ctrl-C cannot cut the output short
        return subprocess.run(
            argv, env=env, input=b"", capture_output=True, timeout=seconds, process_group=0
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        if isinstance(error, OSError) and is_shortage(error):
            raise
        return b""


def reap(pid: int) -> int:
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # the calling program ignores SIGCHLD, so the code is lost
        return 255
    return code if code >= 0 else 128 - code


def _inheritable() -> list[int]:
    """Descriptors that our own caller left open. They would give access past any sandbox."""
    found = []
    for name in os.listdir("/proc/self/fd" if os.path.isdir("/proc/self") else "/dev/fd"):
        with contextlib.suppress(OSError):
            if os.get_inheritable(int(name)):
                found.append(int(name))
    return found


def unavailable(message: str) -> Rejected:
    """The error for a sandbox that is missing or cannot start. `relax` prints only its cause."""
    return Rejected(message, failure="sandbox", fix="or pass --sandbox off to run without one")
