"""Asks a run to stop, from another thread or from a signal handler."""

import signal
import time
from typing import Protocol

# Launchers and `timeout` deliver one Ctrl-C twice, which must not count as a second one.
_DUPLICATE_S = 0.1


class Flag(Protocol):
    """A `Cancel`, or a `threading.Event`."""

    def is_set(self) -> bool: ...


class Cancel:
    """A request to stop. The first signals the agent, and a second kills it. Takes no lock."""

    def __init__(self, also: Flag | None = None) -> None:
        """Setting `also` counts as a first request."""
        self._also = [also] if also else []
        self.signal: int | None = None
        self.repeated = False
        self._first_at = 0.0

    def set(self, signum: int = signal.SIGINT) -> None:
        if self.signal is None:
            self._first_at = time.monotonic()
            self.signal = signum
        elif time.monotonic() - self._first_at > _DUPLICATE_S:
            self.repeated = True

    def add_flag(self, flag: Flag) -> None:
        """From now on, setting that flag counts as a first request too."""
        self._also.append(flag)

    def is_set(self) -> bool:
        return self.signal is not None or any(flag.is_set() for flag in self._also)
