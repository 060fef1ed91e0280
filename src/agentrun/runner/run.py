"""Starts a prepared run. The event code is imported after the spawn, while the agent starts."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from agentrun._base.cancel import Flag
from agentrun.errors import as_rejection
from agentrun.loading.observers import new_run_id, observing
from agentrun.runner.output.outbox import Item, Output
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
    started, request = time.monotonic(), run.request
    raw = open_raw(request.raw, run.cleanup) if request.raw else None
    with as_rejection():
        login = _token_manager(run, cancel)
        pipes = Pipes(run.cleanup)
    process = run.sandbox_setup.start(run.argv, run.env, [end.fileno() for end in pipes.theirs])
    for theirs in pipes.theirs:
        theirs.close()

    from agentrun.runner.output.reporter import Reporter
    from agentrun.runner.supervise import supervise

    reporter = Reporter(output, run.context.redactor, raw, debug=request.debug)
    with _observed(output):
        return RunResult(*supervise(run, process, pipes, reporter, login, cancel, started))


@contextmanager
def _observed(output: Output) -> Iterator[None]:
    """Publish the run's events, which the reporter has redacted. An existing tap stays active."""
    existing = output.events.tap

    def tap(items: list[Item]) -> None:
        if existing:
            existing(items)
        for item in items:
            if not isinstance(item, bytes):
                publish(item)

    with observing(run=new_run_id()) as publish:
        output.events.tap = tap
        try:
            yield
        finally:
            output.events.tap = existing


def _token_manager(run: PreparedRun, cancel: Flag) -> "TokenManager | None":
    if not run.access.login:
        return None
    from agentrun.runner.auth.logins.token_manager import TokenManager

    return TokenManager(run, run.access.login, cancel)
