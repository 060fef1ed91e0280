"""Starts a prepared run. All that deals in events is imported only then, while the agent boots."""

import time
from typing import TYPE_CHECKING, NamedTuple

from agentrun._base.cancel import Flag
from agentrun.errors import as_rejection
from agentrun.runner.output.outbox import Output
from agentrun.runner.output.raw import open_raw
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.process.pipes import Pipes

if TYPE_CHECKING:
    from agentrun.events import End
    from agentrun.runner.auth.logins.token_manager import TokenManager


class RunResult(NamedTuple):
    end: "End"
    #: agentrun's own.
    exit_code: int
    #: As `--max-turns` counts them. 0 where model calls do not pass the gateway.
    turns: int = 0


def run_agent(run: PreparedRun, output: Output, cancel: Flag) -> RunResult:
    """Raises `Rejected` only before the first event. By `end`, the run has cleaned up after itself.

    The calling thread must stay until it returns: the sandbox dies with it.
    """
    started, request = time.monotonic(), run.request
    raw = open_raw(request.raw, run.cleanup) if request.raw else None
    with as_rejection():
        login = _attend_login(run, cancel)
        pipes = Pipes(run.cleanup)
    process = run.sandbox_setup.start(run.argv, run.env, [end.fileno() for end in pipes.theirs])
    for theirs in pipes.theirs:
        theirs.close()

    from agentrun.runner.output.reporter import Reporter
    from agentrun.runner.supervise import supervise

    reporter = Reporter(output, run.context.redactor, raw, debug=request.debug)
    return RunResult(*supervise(run, process, pipes, reporter, login, cancel, started))


def _attend_login(run: PreparedRun, cancel: Flag) -> "TokenManager | None":
    if not run.access.login:
        return None
    from agentrun.runner.auth.logins.token_manager import TokenManager

    return TokenManager(run, run.access.login, cancel)
