"""Gets a run ready. With the option `work`, the provider that records runs takes it from here."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from agentrun.cancel import Cancel
from agentrun.request import Request
from agentrun.runner.outbox import Output
from agentrun.runner.perform import Performed, perform
from agentrun.runner.prepare import Prepared


class Order(NamedTuple):
    #: The runtime or profile, and the options, as the caller gave them.
    name: str
    given: Mapping[str, object]
    #: The same, with the settings applied.
    runtime: str
    request: Request
    prompt: str


class Ready(NamedTuple):
    run: Prepared
    perform: Callable[[Output, Cancel], Performed]


def make_ready(order: Order, cleanup: ExitStack) -> Ready:
    """Raises `Rejected`. Nothing is started or recorded until `perform`."""
    if order.request.work:
        from agentrun.work.registry import recorder

        ready: Ready = recorder("run")(order, cleanup)
        return ready
    run = Prepared(order.runtime, order.prompt, order.request, dict(os.environ), cleanup)
    return Ready(run, partial(perform, run))
