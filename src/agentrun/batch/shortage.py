"""Detects that this machine is out of disk space or processes, when any task would fail."""

import errno
import shutil
import threading
import time
from pathlib import Path

from agentrun.errors import system_error

MIN_FREE_BYTES = 64 << 20
_PROBE_EVERY_S = 0.05
_DISK = "the state dir's disk is full; free space with `agentrun gc --older-than 0s`"
_PROCESSES = (
    "no more processes can start on this machine; lower --jobs, or set `max_processes` in the "
    "task that uses them up"
)
_BY_ERRNO = {
    errno.ENOSPC: _DISK,
    errno.EDQUOT: _DISK,
    errno.EAGAIN: _PROCESSES,
    errno.ENOMEM: "this machine is out of memory; lower --jobs, or set `max_memory` in the tasks",
    errno.EMFILE: "agentrun has too many open files; lower --jobs, or raise `ulimit -n`",
    errno.ENFILE: "this machine has too many open files; lower --jobs, or end other programs",
}


class Shortage:
    """A flag that is set from the first shortage on. It probes the machine when it is asked."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._due = 0.0
        #: The cause and the fix.
        self.found: str | None = None
        self.is_set()  # so that no thread starts a task during the first probe

    def is_set(self) -> bool:
        if not self.found and (now := time.monotonic()) >= self._due:
            self._due = now + _PROBE_EVERY_S
            try:
                threading.Thread(name="agentrun-probe").start()  # it counts as a process
                if shutil.disk_usage(self._folder).free < MIN_FREE_BYTES:
                    self.found = _DISK
            except (OSError, RuntimeError) as error:
                self.explains(error)
        return self.found is not None

    def explains(self, error: Exception) -> bool:
        """Whether this error comes from a shortage. If so, the flag is set."""
        cause = _BY_ERRNO.get(getattr(system_error(error), "errno", 0))
        self.found = self.found or cause
        return cause is not None
