"""For providers: runs commands in agentrun's sandbox, and copies their output and files out.

The commands are not trusted. They write to pipes, never to a file in the state dir. Their output is
redacted and limited in size. A file is copied only if a command could have read it itself.
"""

import argparse
import os
import re
import shlex
import stat
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from agentrun._base.paths import within
from agentrun._base.text import MIB
from agentrun.events import Event
from agentrun.options.flags import add_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.options.values import Options, options_of
from agentrun.plugin.provider import Job, Rejected
from agentrun.runner.command import Command, Executed
from agentrun.runner.context import RunContext
from agentrun.runner.output.command_log import TAIL_BYTES, log_line, logging_to

__all__ = ["Executed", "OutputFile", "Sandbox", "describe_exit", "sandbox_parser", "shell_command"]

#: The size limit of one command's output, and of one file.
_MAX_BYTES = 64 * MIB
_PROGRAM = re.compile(r"[\w.+/-]+")
_SHELL = ["/bin/sh", "-c"]


def sandbox_parser(provider: str, usage: str) -> Parser:
    """A parser with the flags of `agentrun exec`. Add the provider's own arguments to it."""
    parser = Parser(prog=f"agentrun work start WORK {provider} --", usage=f"%(prog)s {usage}")
    add_flags(parser, "exec")
    return parser


def shell_command(line: str) -> list[str]:
    if not line.strip():
        raise Rejected("a command is blank", fix="give one")
    return [*_SHELL, line]


def describe_exit(executed: Executed) -> str:
    """Words for a Report, such as `exited 3` or `timed out`."""
    if executed.resource_limit:
        return f"exceeded --max-{executed.resource_limit}"
    words = {"timeout": "timed out", "interrupted": "was stopped"}
    return words.get(executed.status, f"exited {executed.exit_code}")


class Sandbox:
    """The sandbox that the flags of a `sandbox_parser` describe. Paths are relative to `folder`."""

    def __init__(self, flags: argparse.Namespace, folder: str) -> None:
        ours = options_of("exec")  # a provider's own flag may have the name of another option
        given = Options.parse({name: getattr(flags, name, None) for name in ours}, "exec")
        given = given.replace(cwd=given.cwd).absolute(folder)
        self._options = load_settings(given.config).resolve("exec", given)
        context = RunContext(self._options, os.environ)
        self._redactor = context.redactor
        #: The commands' working directory, and a function that finds a program on their PATH.
        self.cwd, self.find = context.cwd, context.find

    def check(self) -> None:
        """Raise `Rejected` unless a command could start."""
        with ExitStack() as cleanup:
            Command(["/bin/sh"], self._options, os.environ, cleanup).sandbox_setup.prove()

    def label(self, argv: Sequence[str]) -> str:
        """A name for a command that is safe for the ledger: its program, without arguments."""
        words = argv[2].split() if list(argv[:-1]) == _SHELL else argv
        is_program = words and _PROGRAM.fullmatch(words[0])
        return self._redactor.text(os.path.basename(words[0]) if is_program else "sh")

    def run(self, job: Job, argv: Sequence[str], log: Path, stdout: Path | None = None) -> Executed:
        """Run a command until it ends or the job is cancelled.

        Its output is appended to `log` and to the job's log. With `stdout`, its standard output
        goes only to that file.
        """

        def log_event(event: Event) -> None:
            if text := log_line(event):
                job.say(self._redactor.text(text))

        shown = [self._redactor.text(word) for word in argv]
        job.say(f"$ {shown[2] if shown[:-1] == _SHELL else shlex.join(shown)}")
        with ExitStack() as cleanup:

            def pipe_to(*paths: Path) -> int:
                head = _MAX_BYTES - TAIL_BYTES
                return cleanup.enter_context(logging_to(set(paths), self._redactor, head))

            nothing = cleanup.enter_context(open(os.devnull, "rb")).fileno()
            errors = pipe_to(log, job.log)
            stdio = (nothing, pipe_to(stdout) if stdout else errors, errors)
            command = Command(argv, self._options, dict(os.environ), cleanup)
            command.sandbox_setup.warnings[:0] = command.context.ignored_variables
            return command.run(stdio, log_event, job.cancelled)

    def output_file(self, name: str) -> "OutputFile":
        """Name a file that a command will write. Call this before the command runs."""
        path = os.path.normpath(os.path.join(self.cwd, name))
        if not within(path, self.cwd) or path == self.cwd:
            raise Rejected(f"{name} is no file within {self.cwd}; have the command write it there")
        return OutputFile(path, self._redactor.data)


class OutputFile:
    def __init__(self, path: str, redact: Callable[[bytes], bytes]) -> None:
        self.path, self._redact = path, redact
        self._before = None
        with suppress(OSError):
            self._before = _stamp(os.stat(path))

    def copy_to(self, target: Path) -> None:
        """Copy it, redacted. Raise `Rejected` if it is missing, unchanged, too large or linked."""
        if (data := self._read()) is None:
            cause = "no command wrote it as a plain file of at most 64 MiB"
            raise Rejected(f"{self.path} is not kept: {cause}")
        target.write_bytes(self._redact(data))

    def _read(self) -> bytes | None:
        if os.path.realpath(self.path) != self.path:
            return None
        with suppress(OSError), open(self.path, "rb", opener=_open_safely) as file:
            found = os.fstat(file.fileno())
            is_new = stat.S_ISREG(found.st_mode) and _stamp(found) != self._before
            if is_new and found.st_size <= _MAX_BYTES:
                return file.read(_MAX_BYTES)
        return None


def _open_safely(path: str, flags: int) -> int:
    """Do not follow a link, or block on a named pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _stamp(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_size, found.st_mtime_ns
