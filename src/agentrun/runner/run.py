"""Starts a prepared run. The event code is imported after the spawn, while the agent starts."""

import time
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from agentrun._base.cancel import Flag
from agentrun.errors import as_rejection
from agentrun.loading.observers import new_run_id, observing
from agentrun.runner.output.outbox import Output
from agentrun.runner.output.raw import open_raw
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.process.pipes import Pipes

if TYPE_CHECKING:
    from agentrun.events import End
    from agentrun.runner.auth.logins.token_manager import TokenManager


class RunResult(NamedTuple):
    end: "End"
    #: The exit code of agentrun, not of the agent.
    exit_code: int
    #: The number of turns, as `--max-turns` counts them. 0 if model calls bypass the gateway.
    turns: int = 0


def run_agent(run: PreparedRun, output: Output, cancel: Flag) -> RunResult:
    """Run the agent to its end, and clean up before the `end` event.

    Raises `Rejected` only before the first event. The sandbox dies if the calling thread ends.
    """
    started, options = time.monotonic(), run.options
    raw = open_raw(options.raw, run.cleanup) if options.raw else None
    with as_rejection():
        login = _token_manager(run, cancel)
        pipes = Pipes(run.cleanup)
    process = run.sandbox_setup.start(run.argv, run.env, [end.fileno() for end in pipes.theirs])
    for theirs in pipes.theirs:
        theirs.close()

    from agentrun.runner.output.history import History
    from agentrun.runner.output.reporter import Reporter
    from agentrun.runner.supervise import supervise

    reporter = Reporter(output, run.context.redactor, raw, debug=options.debug)
    history = History(run, new_run_id(), reporter.event)
    with (
        closing(history),
        observing(run=history.run_id) as publish,
        output.events.tapped(history.note),
        output.events.tapped(lambda item: None if isinstance(item, bytes) else publish(item)),
    ):
        return RunResult(*supervise(run, process, pipes, reporter, history, login, cancel, started))


def _token_manager(run: PreparedRun, cancel: Flag) -> "TokenManager | None":
    if not run.access.login:
        return None
    from agentrun.runner.auth.logins.token_manager import TokenManager

    return TokenManager(run, run.access.login, cancel)
