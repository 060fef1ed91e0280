"""Runs commands in the sandbox for a dispatch, and takes their output and files out of it.

The commands are not trusted. They get pipes and never a file of the state dir; what they write is
bounded and redacted; and a file is taken only if they could have read it themselves.
"""

import argparse
import os
import re
import shlex
import stat
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

import agentrun
from agentrun._base.paths import within
from agentrun._base.text import MIB
from agentrun.events import Event
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.plugin.provider import Job, Rejected
from agentrun.runner.command import Command, Executed
from agentrun.runner.context import RunContext
from agentrun.runner.output.command_log import TAIL_BYTES, logging_to, remark

#: Of one command's output, and of one file.
MAX_BYTES = 64 * MIB
NOT_TAKEN = "no command wrote it as a plain file of at most 64 MiB"
_PROGRAM = re.compile(r"[\w.+/-]+")


def parser(provider: str, usage: str) -> Parser:
    made = Parser(prog=f"agentrun work start WORK {provider} --", usage=f"%(prog)s {usage}")
    add_flags(made, "exec")
    return made


def shell(line: str) -> list[str]:
    if not line.strip():
        raise Rejected("a command is blank; give one")
    return ["/bin/sh", "-c", line]


def program_of(argv: Sequence[str]) -> str:
    """A name for the command that is fit for the ledger. The rest of it may hold a secret."""
    if argv[:2] == ["/bin/sh", "-c"] and len(argv) == 3:
        argv = argv[2].split()
    return os.path.basename(argv[0]) if argv and _PROGRAM.fullmatch(argv[0]) else "sh"


def ending(executed: Executed) -> str:
    words = {"timeout": "timed out", "interrupted": "was stopped"}
    return words.get(executed.status, f"exited {executed.exit_code}")


class Sandboxed:
    def __init__(self, flags: argparse.Namespace, folder: str) -> None:
        given = read_flags(flags, "exec")
        given = given.replace(cwd=given.cwd).absolute(folder)
        self._options = given.given
        self._request = load_settings(given.config).resolve("exec", given)
        context = RunContext(self._request, os.environ)
        self.cwd, self.find, self.redactor = context.cwd, context.find, context.redactor

    def check(self) -> None:
        """Raises `Rejected` unless a command could start."""
        with ExitStack() as cleanup:
            Command(["/bin/sh"], self._request, os.environ, cleanup).sandbox_setup.prove()

    def run(self, job: Job, argv: Sequence[str], log: Path, stdout: Path | None = None) -> Executed:
        """Its output goes to `log` and to the dispatch's log, but for what `stdout` takes."""

        def tell(event: Event) -> None:
            if text := remark(event):
                job.say(self.redactor.text(text))

        shown = [self.redactor.text(word) for word in argv]
        job.say(f"$ {shown[2] if shown[:-1] == ['/bin/sh', '-c'] else shlex.join(shown)}")
        with ExitStack() as pipes:
            errors = pipes.enter_context(self._pipe_to({log, job.log}))
            output = pipes.enter_context(self._pipe_to({stdout})) if stdout else errors
            return agentrun.execute(
                argv,
                stdout=output,
                stderr=errors,
                on_event=tell,
                cancel=job.cancelled,
                **self._options,
            )

    def _pipe_to(self, paths: set[Path]) -> AbstractContextManager[int]:
        return logging_to(paths, self.redactor, MAX_BYTES - TAIL_BYTES)

    def expect(self, name: str) -> "Expected":
        """To be called before the command that writes the file."""
        path = os.path.normpath(os.path.join(self.cwd, name))
        if not within(path, self.cwd) or path == self.cwd:
            raise Rejected(f"{name} is no file within {self.cwd}; have the command write it there")
        return Expected(self, path)


class Expected:
    """A file that a command is to write."""

    def __init__(self, sandboxed: Sandboxed, path: str) -> None:
        self._sandboxed = sandboxed
        self.path = path
        self._before = None
        with suppress(OSError):
            self._before = _stamp(os.stat(path))

    def take(self, target: Path) -> bool:
        """Copy it. False if it is missing, old or too large, or if a link leads to it."""
        if os.path.realpath(self.path) != self.path:
            return False
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return False
        try:
            found = os.fstat(descriptor)
            fresh = stat.S_ISREG(found.st_mode) and _stamp(found) != self._before
            if not fresh or found.st_size > MAX_BYTES:
                return False
            with open(descriptor, "rb", closefd=False) as file:
                target.write_bytes(self._sandboxed.redactor.data(file.read(MAX_BYTES)))
        finally:
            os.close(descriptor)
        return True


def _stamp(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_size, found.st_mtime_ns
