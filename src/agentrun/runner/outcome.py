"""Decides a run's status and exit code. Does no I/O."""

import signal
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from agentrun.events import Status
    from agentrun.gateway.metering.usage import GatewayReport
    from agentrun.plugin import Failure

_EXIT_CODES = {"finished": 0, "failed": 1, "rejected": 2, "timeout": 3, "limit": 4}


class Outcome(NamedTuple):
    status: "Status"
    detail: str = ""
    failure: "Failure | None" = None


def decide_outcome(
    *,
    interrupted: int | None,
    timed_out: str | None,
    report: "GatewayReport | None",
    own_fault: "Failure | None",
    verdict: "Failure | None",
    limit: str | None = None,
) -> Outcome:
    """`verdict` is the adapter's, and a failure seen by the gateway has priority over it.

    `limit` describes a limit that was enforced outside the gateway.
    """
    if interrupted:
        return Outcome("interrupted", interruption(interrupted))
    if timed_out and report and report.in_outage and report.failure:
        return Outcome("timeout", f"{timed_out}; {report.failure.detail}", report.failure)
    if timed_out:
        return Outcome("timeout", timed_out)
    if limit := limit or (report.limit if report else None):
        return Outcome("limit", limit)
    if failure := own_fault or (report and report.failure) or verdict:
        return Outcome("failed", failure.detail, failure)
    return Outcome("finished")


def interruption(signum: int) -> str:
    if signum == signal.SIGPIPE:
        return "the reader of its events went away"
    return f"interrupted by {signal.Signals(signum).name}"


def exit_code(status: "Status", signum: int | None = None) -> int:
    return 128 + (signum or signal.SIGINT) if status == "interrupted" else _EXIT_CODES[status]
