"""Decides when to send a failed call again, and when to give up. It does no I/O.

A run has one outage at a time, which all its calls share. So the wait does not start again when a
CLI repeats a call, and the CLI's own retries cannot multiply the gateway's.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from agentrun.gateway.faults import Fault

_LONGEST_PAUSE_S = 20.0
#: An address that has never answered is probably mistyped, and gets only a few quick tries.
_UNREACHED_RETRIES = 3
_UNREACHED_S = 10.0
#: An outage is over if no call has been tried for this long.
_FORGET_S = 60.0
_WARN_EVERY_S = 60.0


@dataclass
class _Outage:
    began: float
    next_try: float
    warned: float | None = None


@dataclass
class Tries:
    """The tries of one call."""

    failed: int = 0
    #: The call keeps its outage, even if other calls succeed meanwhile.
    outage: _Outage | None = None


@dataclass
class RetryPolicy:
    retry_for_s: float
    first_pause_s: float
    warn: Callable[[str], None]
    #: Whether a server has ever responded.
    reached: bool = False
    _outage: _Outage | None = None

    def end_outage(self) -> None:
        self._outage = None

    def after(self, fault: Fault, tries: Tries, sent: float, now: float) -> float | Fault:
        """For a transient fault: the seconds to pause, or else the fault to give up with."""
        if self._outage is None or sent - self._outage.next_try > _FORGET_S:
            self._outage = _Outage(now, now)
        outage = tries.outage = tries.outage or self._outage
        tries.failed += 1
        waited, asked = now - outage.began, fault.retry_after_s or 0
        # From the deadline, so that a pause of `left` reaches it despite rounding.
        left = outage.began + self.retry_for_s - now
        if not self.reached and (tries.failed > _UNREACHED_RETRIES or now - sent > _UNREACHED_S):
            return replace(fault, transient=False, fatal_for="any")
        if left <= 0 or asked > left:
            self._outage.next_try = max(self._outage.next_try, now)
            spent = f"; gave up after {waited:.0f} s (--retry-for)" if waited >= 1 else ""
            return replace(fault, cause=fault.cause + spent, transient=False, fatal_for="tools")
        # Jitter stops parallel runs from all retrying at the same moment.
        backoff = min(self.first_pause_s * 2.0 ** min(tries.failed - 1, 30), _LONGEST_PAUSE_S)
        pause = min(max(backoff * random.uniform(0.75, 1), asked), left)
        self._outage.next_try = max(self._outage.next_try, now + pause)
        if self.reached and (outage.warned is None or now - outage.warned >= _WARN_EVERY_S):
            outage.warned = now
            self.warn(f"{fault.cause}; waiting and retrying for up to {left:.0f} s (--retry-for)")
        return pause
