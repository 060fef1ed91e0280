"""Prepares a run, which is recorded in the ledger if it has the option `work`."""

from contextlib import ExitStack
from functools import partial

from agentrun.runner.request import ReadyRun, RunRequest
from agentrun.runner.run import run_agent


def prepare_run(request: RunRequest, cleanup: ExitStack) -> ReadyRun:
    if request.options.work:
        from agentrun.tracking.agent_recording import prepare_recorded

        return prepare_recorded(request, cleanup)
    prepared = request.prepare(cleanup)
    return ReadyRun(prepared, partial(run_agent, prepared))
