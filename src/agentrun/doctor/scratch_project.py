"""A temporary project in which a check runs, with the same options as the user's own runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from agentrun._base.cancel import Flag
from agentrun.options.values import Options
from agentrun.runner.command import Command
from agentrun.runner.setup.scratch import Scratch

TIMEOUT_S = 120


class ProbeResult(NamedTuple):
    #: The sandbox's name.
    sandbox: str
    output: str
    warnings: Sequence[str]
    #: Why that back end was chosen.
    reason: str = ""


class ScratchProject:
    def __init__(
        self, scratch: Scratch, options: Options, environ: Mapping[str, str], cancel: Flag
    ) -> None:
        self.environ, self.cancel = environ, cancel
        #: The working directory, and a folder beside it that the sandbox does not show.
        self.cwd, self.outside = Path(scratch.tmp), Path(scratch.home)
        self._options = options

    def options(self, *kept: str, **changes: object) -> Options:
        """The user's `exec` options and those in `kept`, with `changes`. None removes an option."""
        options = self._options.only(lambda each: "exec" in each.commands or each.name in kept)
        timeout = options.timeout or TIMEOUT_S
        changed = {**options.given, "cwd": self.cwd, "timeout": timeout, **changes}
        return Options.parse(changed, "run")

    def run(self, argv: Sequence[str], **changes: object) -> ProbeResult:
        """Run a command in the sandbox. Raises `Rejected` if the sandbox does not start."""
        with ExitStack() as cleanup:
            command = Command(argv, self.options(**changes), self.environ, cleanup)
            _, printed = command.capture(f"{self.outside}/output", self.cancel)
        setup = command.sandbox_setup
        return ProbeResult(setup.sandbox.name, printed, setup.warnings, setup.reason)


@contextmanager
def scratch_project(
    options: Options, environ: Mapping[str, str], cancel: Flag
) -> Iterator[ScratchProject]:
    with closing(Scratch(environ, keep=options.debug)) as scratch:
        yield ScratchProject(scratch, options, environ, cancel)
