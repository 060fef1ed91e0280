"""A throw-away project in which a check runs, with the options that the user's own runs have."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from agentrun.cancel import Flag
from agentrun.request import EXEC_OPTIONS, Request
from agentrun.runner.execute import Command
from agentrun.runner.scratch import Scratch

TIMEOUT_S = 120
_MAX_BYTES = 1 << 16


class Tried(NamedTuple):
    #: The sandbox's name.
    sandbox: str
    output: str
    warnings: Sequence[str]


class Bench:
    def __init__(
        self, scratch: Scratch, request: Request, environ: Mapping[str, str], cancel: Flag
    ) -> None:
        self.environ, self.cancel = environ, cancel
        #: The working directory, and a folder beside it that the sandbox does not show.
        self.project, self.aside = Path(scratch.tmp), Path(scratch.home)
        self._request = request

    def request(self, *kept: str, **changes: object) -> Request:
        """The user's options for a command, and those named, with changes. None drops one."""
        given = self._request.given
        options = {name: given[name] for name in (*EXEC_OPTIONS, *kept) if name in given}
        timeout = self._request.timeout or TIMEOUT_S
        return Request(options | {"cwd": self.project, "timeout": timeout, "debug": None} | changes)

    def run(self, argv: Sequence[str], **changes: object) -> Tried:
        """Raises `Rejected` if the sandbox does not start."""
        with ExitStack() as cleanup:
            command = Command(argv, self.request(**changes), self.environ, cleanup)
            output = cleanup.enter_context(open(self.aside / "output", "w+b"))
            nothing = cleanup.enter_context(open(os.devnull, "rb"))
            stdio = (nothing.fileno(), output.fileno(), output.fileno())
            command.perform(stdio, lambda _: None, self.cancel)
            said = os.pread(output.fileno(), _MAX_BYTES, 0).decode(errors="replace")
        enclosure = command.enclosure
        return Tried(enclosure.sandbox.name, command.around.redactor.text(said), enclosure.warnings)


@contextmanager
def new_bench(request: Request, environ: Mapping[str, str], cancel: Flag) -> Iterator[Bench]:
    scratch = Scratch(environ)
    try:
        yield Bench(scratch, request, environ, cancel)
    finally:
        scratch.close()
