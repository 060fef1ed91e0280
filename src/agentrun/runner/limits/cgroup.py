"""A cgroup that limits one command. It is made below agentrun's own, and removed afterwards.

A run locks its cgroup's folder. An unlocked one was left by a killed run, and the next removes it.
"""

import errno
import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from agentrun._base.locks import lockable, try_lock
from agentrun._base.resources import Resource
from agentrun.runner.limits.hierarchy import Parent, read, write

_NAME = "agentrun-[0-9a-f]{12}"
_REMOVE_S = 5.0
#: Memory is charged in batches and huge pages, so the peak may stay this far below the limit.
_SLACK_BYTES = 4 << 20


class Cgroup:
    def __init__(self, folder: str, version: int) -> None:
        self._folder, self._version = folder, version

    def limit(self, resource: Resource, most: int) -> None:
        """Swap counts as memory. Otherwise a command at its limit would only become slow."""
        if resource == "processes":
            write(self._folder, "pids.max", most)
        elif self._version == 2:
            write(self._folder, "memory.max", most)
            with suppress(FileNotFoundError):  # the kernel does not account for swap
                write(self._folder, "memory.swap.max", 0)
        else:
            write(self._folder, "memory.limit_in_bytes", most)
            write(self._folder, "memory.swappiness", 0)
            with suppress(FileNotFoundError):
                write(self._folder, "memory.memsw.limit_in_bytes", most)
            if self._counter("memory.oom_control", "oom_kill_disable"):  # it is inherited
                write(self._folder, "memory.oom_control", 0)

    def add(self, pid: int) -> None:
        write(self._folder, "cgroup.procs", pid)

    def exceeded(self, resource: Resource, most: int) -> bool:
        """Whether the kernel has refused a process, or run out of memory, at this limit."""
        if resource == "processes":
            return self._counter("pids.events", "max") > 0
        if self._version == 2:
            return self._counter("memory.events", "oom") > 0
        # This also counts a kill for the whole machine's lack of memory, so the peak decides.
        if not self._counter("memory.oom_control", "oom_kill"):
            return False
        peaks = (name for name in os.listdir(self._folder) if name.endswith(".max_usage_in_bytes"))
        return any(int(read(self._folder, name)[0]) >= most - _SLACK_BYTES for name in peaks)

    def _counter(self, file: str, name: str) -> int:
        words = read(self._folder, file)
        return int(words[words.index(name) + 1]) if name in words else 0


@contextmanager
def new_cgroup(parent: Parent) -> Iterator[Cgroup]:
    """Raises `OSError` if it cannot be made."""
    _sweep(parent.folder)
    with ExitStack() as cleanup:
        yield Cgroup(_claim(parent.folder, cleanup), parent.version)


def _claim(parent: str, cleanup: ExitStack) -> str:
    """Create and lock a cgroup. Retry, as another run may remove it before it is locked."""
    for _ in range(10):
        os.mkdir(folder := os.path.join(parent, f"agentrun-{os.urandom(6).hex()}"))
        with suppress(FileNotFoundError):
            if try_lock(cleanup.enter_context(lockable(folder))) and os.path.isdir(folder):
                cleanup.callback(_remove, folder)
                return folder
    raise OSError(0, "its cgroups keep being removed")


def _sweep(parent: str) -> None:
    for name in os.listdir(parent):
        if re.fullmatch(_NAME, name):
            with suppress(OSError), lockable(folder := os.path.join(parent, name)) as lock:
                if try_lock(lock):
                    os.rmdir(folder)


def _remove(folder: str) -> None:
    """Kill what has outlived its watchdog. A cgroup stays busy until its processes are gone."""
    deadline = time.monotonic() + _REMOVE_S
    while time.monotonic() < deadline:
        try:
            os.rmdir(folder)
            return
        except OSError as error:
            if error.errno != errno.EBUSY:
                return
        with suppress(OSError):
            # A process of another PID namespace is listed as 0.
            for pid in filter(None, map(int, read(folder, "cgroup.procs"))):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
