"""Identifies a process, so that it is not confused with a later one that has the same PID."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

#: Between SIGTERM and SIGKILL.
GRACE_S = 5.0
_KILL_S = 2.0


class Identity(NamedTuple):
    """The identity of a process group's leader."""

    pid: int
    boot: str
    started: str

    @classmethod
    def of(cls, pid: int) -> "Identity":
        return cls(pid, _boot(), _status(pid)[1])

    def is_running(self) -> bool:
        state, started = _status(self.pid)
        return state not in ("", "Z", "X") and (_boot(), started) == (self.boot, self.started)

    def stop(self, reap: Callable[[], object] = lambda: None) -> None:
        """End its whole group, if it is running."""
        if not self.is_running():
            return
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)  # a stopped process cannot act on the first
        deadline = time.monotonic() + GRACE_S
        while self._signal(0) and time.monotonic() < deadline:
            time.sleep(0.02)
            reap()
        self._signal(signal.SIGKILL)
        while self.is_running() and time.monotonic() < deadline + _KILL_S:
            time.sleep(0.02)

    def _signal(self, number: int) -> bool:
        """Signal the group. Its id is not reused while it has members, even without its leader."""
        if _status(self.pid)[1] in ("", self.started):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)
                return True
        return False


def _status(pid: int) -> tuple[str, str]:
    """The process's state and start time. Both are empty if there is none."""
    if sys.platform != "linux":
        line = _output_of("/bin/ps", "-o", "stat=,lstart=", "-p", str(pid))
        state, _, started = line.partition(" ")
        return state[:1], started.strip()
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return "", ""
    return fields[0], fields[19]


def _boot() -> str:
    if sys.platform != "linux":
        return _output_of("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid")
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _output_of(*command: str) -> str:
    return subprocess.run(command, env={"TZ": "UTC"}, capture_output=True, text=True).stdout.strip()
