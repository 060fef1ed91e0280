"""Notices a CLI that keeps repeating calls which the model service refuses."""

from dataclasses import dataclass, replace

from agentrun.gateway.faults import Fault
from agentrun.plugin import Failure

# A CLI may rightly try a few times: with a smaller context, or without a feature that was refused.
MAX_REFUSED_MAIN_CALLS = 8
# Parallel subagents or side calls may each fail once, and the main agent can do without them.
MAX_REFUSED_OTHER_CALLS = 24


@dataclass
class RefusalCounter:
    """Counts the errors that the agent has received since it last made progress."""

    _main: int = 0
    _other: int = 0

    def record(self, fault: Fault | None, *, is_main: bool, offers_tools: bool) -> Failure | None:
        """Record the answer to a call. Returns the failure with which the run must end, if any."""
        if fault is None or fault.partial:
            self._main = 0 if is_main else self._main
            self._other = 0 if is_main or offers_tools else self._other
            return None
        self._main += is_main
        self._other += not is_main
        if self._main < MAX_REFUSED_MAIN_CALLS and self._other < MAX_REFUSED_OTHER_CALLS:
            return None
        cause = (
            f"{fault.cause}, and the agent was stopped after {self._main + self._other} such calls"
        )
        return replace(fault, cause=cause).failure
