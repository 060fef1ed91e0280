"""A temporary project in which a check runs, with the same options as the user's own runs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from agentrun._base.cancel import Flag
from agentrun.options.values import Options
from agentrun.runner.command import Command
from agentrun.runner.setup.scratch import Scratch

TIMEOUT_S = 120
_MAX_BYTES = 1 << 16


class ProbeResult(NamedTuple):
    #: The sandbox's name.
    sandbox: str
    output: str
    warnings: Sequence[str]


class ScratchProject:
    def __init__(
        self, scratch: Scratch, request: Options, environ: Mapping[str, str], cancel: Flag
    ) -> None:
        self.environ, self.cancel = environ, cancel
        #: The working directory, and a folder beside it that the sandbox does not show.
        self.cwd, self.outside = Path(scratch.tmp), Path(scratch.home)
        self._request = request

    def request(self, *kept: str, **changes: object) -> Options:
        """The user's `exec` options and those in `kept`, with `changes`. None removes an option."""
        options = self._request.only(lambda each: "exec" in each.commands or each.name in kept)
        timeout = options.timeout or TIMEOUT_S
        changed = {**options.given, "cwd": self.cwd, "timeout": timeout, **changes}
        return Options.parse(changed, "run")

    def run(self, argv: Sequence[str], **changes: object) -> ProbeResult:
        """Run a command in the sandbox. Raises `Rejected` if the sandbox does not start."""
        with ExitStack() as cleanup:
            command = Command(argv, self.request(**changes), self.environ, cleanup)
            output = cleanup.enter_context(open(self.outside / "output", "w+b"))
            nothing = cleanup.enter_context(open(os.devnull, "rb"))
            stdio = (nothing.fileno(), output.fileno(), output.fileno())
            command.run(stdio, lambda _: None, self.cancel)
            printed = os.pread(output.fileno(), _MAX_BYTES, 0).decode(errors="replace")
        setup, redactor = command.sandbox_setup, command.context.redactor
        return ProbeResult(setup.sandbox.name, redactor.text(printed), setup.warnings)


@contextmanager
def scratch_project(
    request: Options, environ: Mapping[str, str], cancel: Flag
) -> Iterator[ScratchProject]:
    with closing(Scratch(environ, keep=request.debug)) as scratch:
        yield ScratchProject(scratch, request, environ, cancel)
