"""Gets a run ready. With the option `work`, the provider that records runs takes it from here."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from agentrun._base.cancel import Cancel
from agentrun.options.values import Options
from agentrun.runner.output.outbox import Output
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.run import RunResult, run_agent


class RunRequest(NamedTuple):
    #: The runtime or profile, and the options, as the caller gave them.
    name: str
    given: Mapping[str, object]
    #: The same, with the settings applied.
    runtime: str
    request: Options
    prompt: str


class Ready(NamedTuple):
    run: PreparedRun
    perform: Callable[[Output, Cancel], RunResult]


def make_ready(order: RunRequest, cleanup: ExitStack) -> Ready:
    """Raises `Rejected`. Nothing is started or recorded until `perform`."""
    if order.request.work:
        from agentrun.work.registry import recorder

        ready: Ready = recorder("run")(order, cleanup)
        return ready
    run = PreparedRun(order.runtime, order.prompt, order.request, dict(os.environ), cleanup)
    return Ready(run, partial(run_agent, run))
