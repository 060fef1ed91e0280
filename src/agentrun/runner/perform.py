"""Starts a prepared run. All that deals in events is imported only then, while the agent boots."""

import time
from typing import TYPE_CHECKING, NamedTuple

from agentrun.cancel import Flag
from agentrun.errors import as_rejection
from agentrun.runner.outbox import Output
from agentrun.runner.pipes import Pipes
from agentrun.runner.prepare import Prepared
from agentrun.runner.raw import open_raw

if TYPE_CHECKING:
    from agentrun.events import End
    from agentrun.runner.logins.attendant import Attendant


class Performed(NamedTuple):
    end: "End"
    #: agentrun's own.
    exit_code: int
    #: As `--max-turns` counts them. 0 where model calls do not pass the gateway.
    turns: int = 0


def perform(run: Prepared, output: Output, cancel: Flag) -> Performed:
    """Raises `Rejected` only before the first event. By `end`, the run has cleaned up after itself.

    The calling thread must stay until it returns: the sandbox dies with it.
    """
    started, request = time.monotonic(), run.request
    raw = open_raw(request.raw, run.cleanup) if request.raw else None
    with as_rejection():
        login = _attend_login(run, cancel)
        pipes = Pipes(run.cleanup)
    process = run.enclosure.start(run.argv, run.env, [end.fileno() for end in pipes.theirs])
    for theirs in pipes.theirs:
        theirs.close()

    from agentrun.runner.follow import follow
    from agentrun.runner.reporter import Reporter

    reporter = Reporter(output, run.around.redactor, raw, debug=request.debug)
    return Performed(*follow(run, process, pipes, reporter, login, cancel, started))


def _attend_login(run: Prepared, cancel: Flag) -> "Attendant | None":
    if not run.access.login:
        return None
    from agentrun.runner.logins.attendant import Attendant

    return Attendant(run, run.access.login, cancel)
