"""Runs git on the host: with the user's settings in their repository, and with none in ours.

It must never run on a git dir or a work tree that an agent has written to.
"""

import errno
import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import IO, Self

from agentrun._base.disk import on_full_disk
from agentrun._base.paths import which
from agentrun._base.sanitize import one_line
from agentrun.errors import Rejected

#: Set by git for its hooks, from which agentrun may be called. They name another repository.
_LOCAL = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}
    | {"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_PREFIX", "GIT_NAMESPACE", "GIT_SHALLOW_FILE"}
)
# Without the first, `git status` rewrites the index.
_ALWAYS = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_NO_SETTINGS = {
    "HOME": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_DEFAULT_REF_FORMAT": "files",  # a checkout's refs are written as files
}
_remembered = ContextVar[dict[object, bytes] | None]("remembered", default=None)


class GitError(Rejected):
    def __init__(
        self, command: str, stderr: str, exit_code: int | None = None, fix: str | None = None
    ) -> None:
        self.exit_code = exit_code
        cause = one_line(stderr).removeprefix("fatal: ")[:500]
        super().__init__(f"git {command} failed: {cause}", fix=fix)


@dataclass(frozen=True)
class Git:
    program: str
    env: Mapping[str, str]
    cwd: str
    options: tuple[str, ...] = ()
    #: Whether it keeps the caller's terminal and stdin, to ask for a passphrase.
    interactive: bool = False

    @classmethod
    def as_user(cls, folder: str, environ: Mapping[str, str]) -> Self:
        env = {name: value for name, value in environ.items() if name not in _LOCAL}
        # An fsmonitor daemon would outlive us, and write to the git dir.
        return cls(_program(environ), env | _ALWAYS, folder).using("core.fsmonitor=false")

    @classmethod
    def without_settings(cls, folder: str, environ: Mapping[str, str]) -> Self:
        kept = {name: environ[name] for name in ("PATH", "TZ") if name in environ}
        return cls(_program(environ), kept | _ALWAYS | _NO_SETTINGS, folder)

    def using(self, *settings: str, **env: str) -> Self:
        options = tuple(word for setting in settings for word in ("-c", setting))
        return replace(self, options=self.options + options, env={**self.env, **env})

    def inside(self, folder: str) -> Self:
        return replace(self, cwd=folder)

    def run(
        self,
        *args: str,
        input: str | IO[bytes] = "",
        to: IO[bytes] | None = None,
        ok: Collection[int] = (0,),
    ) -> bytes:
        remembered = _remembered.get()
        if remembered is None or to or not isinstance(input, str):
            return self._run(args, input, to, ok)
        key = (self.cwd, self.options, tuple(self.env.items()), args, input)
        if key not in remembered:
            remembered[key] = self._run(args, input, to, ok)
        return remembered[key]

    def _run(
        self,
        args: tuple[str, ...],
        input: str | IO[bytes],
        to: IO[bytes] | None,
        ok: Collection[int],
    ) -> bytes:
        data = os.fsencode(input) if isinstance(input, str) and not self.interactive else None
        try:
            done = subprocess.run(
                [self.program, *self.options, *args],
                env=self.env,
                cwd=self.cwd,
                input=data,
                stdin=None if isinstance(input, str) else input,
                stdout=to or subprocess.PIPE,
                stderr=subprocess.PIPE,
                # A Ctrl-C must not stop the git that saves the work.
                start_new_session=not self.interactive,
            )
        except OSError as error:
            raise GitError(args[0], f"{error.strerror}: {error.filename}") from None
        if done.returncode not in ok:
            code, stderr = done.returncode, os.fsdecode(done.stderr)
            raise GitError(args[0], stderr or f"exit {code}", code, self.disk_fix(stderr))
        return done.stdout or b""

    def disk_fix(self, stderr: str, *folders: str) -> str | None:
        """The fix for a failure, if a disk is full. Git often says only that it cannot write."""
        named = (self.env.get(name, "") for name in ("GIT_DIR", "GIT_OBJECT_DIRECTORY"))
        if folder := on_full_disk((self.cwd, *named, *folders)):
            return f"the disk of {folder} is full, so free some space"
        said = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")
        return "free some disk space" if any(text in stderr for text in said) else None

    def text(self, *args: str, input: str = "", ok: Collection[int] = (0,)) -> str:
        """Run a command, and return its output without the last newline."""
        return os.fsdecode(self.run(*args, input=input, ok=ok)).removesuffix("\n")

    def records(self, *args: str, input: str = "", ok: Collection[int] = (0,)) -> list[str]:
        """Run a command that has `-z`, and return the records of its output."""
        return os.fsdecode(self.run(*args, input=input, ok=ok)).split("\0")[:-1]

    def commit(self, name: str) -> str | None:
        """Resolve a name to a commit id, or to None."""
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        found = self.text(*verify, name, ok=(0, 1, 128))
        return (found and self.text(*verify, f"{found}^{{commit}}", ok=(0, 1, 128))) or None


@contextmanager
def remembering_output() -> Iterator[None]:
    """Run each distinct command only once in this block. It must change no repository."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def joined(records: Collection[str]) -> str:
    """Join records as the input of a command that has `-z`."""
    return "".join(f"{record}\0" for record in records)


def quoted(path: str) -> str:
    """Quote a path for a list of alternate object folders."""
    return '"{}"'.format(re.sub(r'(["\\])', r"\\\1", path).replace("\n", r"\n"))


def _program(environ: Mapping[str, str]) -> str:
    if program := which("git", environ.get("PATH", "") + os.pathsep + os.defpath):
        return program
    raise Rejected("a delegation needs git, and it is not on PATH; install git 2.29 or later")
