"""Stops a process: first with a signal, then after a grace period by killing everything."""

import signal
import time
from typing import TYPE_CHECKING

from agentrun._base.cancel import Cancel, Flag
from agentrun.sandbox.process import Process

if TYPE_CHECKING:
    from agentrun.runner.limits.limiter import Limit, Limiter

GRACE_S = 5.0
#: How often a supervisor checks deadlines and requests to stop.
TICK_S = 0.05


class Stopper:
    def __init__(
        self, process: Process, cancel: Flag, timeout: float | None, limiter: "Limiter | None"
    ) -> None:
        self._process = process
        self._cancel = cancel
        self._timeout = timeout
        self._limiter = limiter
        self._started = time.monotonic()
        self._kill_at: float | None = None
        #: The signal that interrupted it.
        self.interrupted: int | None = None
        #: A message that names the time limit that it reached.
        self.timed_out: str | None = None
        #: The resource limit that it exceeded.
        self.exceeded: Limit | None = None

    @property
    def stopping(self) -> bool:
        return self._kill_at is not None

    def check(self) -> None:
        """Enforce the limits and requests to stop. Call it at least once per tick."""
        self.check_interrupt()
        self.check_resources()
        now = time.monotonic()
        if self._timeout is not None and now - self._started >= self._timeout:
            self.time_out(f"stopped after --timeout {self._timeout:g} s")
        repeated = isinstance(self._cancel, Cancel) and self._cancel.repeated
        if self._kill_at is not None and (now >= self._kill_at or repeated):
            self._process.kill()

    def check_interrupt(self) -> None:
        if self._cancel.is_set():
            signum = getattr(self._cancel, "signal", None) or signal.SIGINT
            self.interrupt(signum, send=signum)

    def check_resources(self, *, ended: bool = False) -> None:
        """There is no grace period, in which the process could go on growing."""
        if self._limiter and not self.exceeded:
            self.exceeded = self._limiter.exceeded(ended=ended)
            if self.exceeded:
                self.stop(signal.SIGKILL)
                self._process.kill()  # in case it was already stopping

    def interrupt(self, signum: int, *, send: int) -> None:
        self.interrupted = self.interrupted or signum
        self.stop(send)

    def time_out(self, detail: str) -> None:
        if not self.stopping:
            self.timed_out = detail
            self.stop()

    def stop(self, signum: int = signal.SIGTERM) -> None:
        if not self.stopping:
            self._kill_at = time.monotonic() + GRACE_S
            self._process.signal(signum)
