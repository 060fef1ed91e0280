"""A run as a user asked for it, from the command line or from Python."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from agentrun._base.cancel import Cancel
from agentrun.options.values import Options
from agentrun.runner.output.outbox import Output
from agentrun.runner.prepare import PreparedRun, set_up_run
from agentrun.runner.run import RunResult
from agentrun.runner.validate import validate_run


class RunRequest(NamedTuple):
    #: The runtime or profile, and the options, as the user gave them.
    name: str
    given: Options
    #: The same, with the settings applied.
    runtime: str
    options: Options
    prompt: str

    def prepare(self, cleanup: ExitStack) -> PreparedRun:
        valid = validate_run(self.runtime, self.prompt, self.options, dict(os.environ))
        run = set_up_run(valid, cleanup)
        run.warnings[:0] = run.context.ignored_variables
        return run


class ReadyRun(NamedTuple):
    """A prepared run. Nothing is started or recorded until `run` is called."""

    prepared: PreparedRun
    run: Callable[[Output, Cancel], RunResult]
