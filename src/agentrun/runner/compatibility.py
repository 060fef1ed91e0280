"""Checks an installed CLI's version, and that its help lists what its adapter needs.

The CLI runs in the run's sandbox, in an empty folder, with no network and no key. The answer
is cached until the executable's path, size or mtime changes.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from agentrun._base.atomic import read_note, write_note
from agentrun._base.cancel import Cancel, Flag
from agentrun._base.locations import make_state_dir
from agentrun._base.sanitize import one_line, without_colour
from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.plugin import Failure, Runtime
from agentrun.runner.command import Command
from agentrun.runner.context import RunContext
from agentrun.runner.release import install_advice, packaged_version, too_old
from agentrun.runner.setup.environment import without
from agentrun.runner.setup.scratch import Scratch
from agentrun.runner.validate import ValidRun, find_program

TIMEOUT_S = 60
_VERSION = re.compile(r"\d+\.\d+(\.\d+)*([-+][\w.-]*\w)?")


class Compatibility(NamedTuple):
    program: str
    #: None if `--version` gave none, or if the program is the user's own command.
    version: str | None = None
    #: Why the adapter cannot use this CLI, and the fix. None if it can.
    problem: str | None = None


def inspect_cli(
    runtime: Runtime, options: Options, environ: Mapping[str, str], cancel: Flag | None = None
) -> Compatibility:
    """Check a CLI. Raises `Rejected` if it is not installed or the sandbox does not start."""
    program, _ = find_program(runtime, RunContext(options, environ))
    if runtime.executable is None:
        return Compatibility(program)
    version = packaged_version(runtime, program)
    if problem := too_old(runtime, version):
        return Compatibility(program, version, problem)
    cache = _cache_file(program, runtime, environ)
    with contextlib.suppress(OSError, ValueError, TypeError):
        version, problem = read_note(cache)
        return Compatibility(program, version, problem)

    version = _ask_version(program, runtime, options, environ, cancel)
    problem, fix = None, install_advice(runtime)
    for args, words in runtime.help_needs.items():
        command = " ".join((runtime.executable, *args))
        succeeded, printed = _run_cli([program, *args], runtime, options, environ, cancel)
        missing = [
            w for w in words if not re.search(rf"(?<![\w-]){re.escape(w)}(?![\w-])", printed)
        ]
        if missing and not succeeded:  # the cause may be temporary, so it is not cached
            cause = one_line(printed)[-200:] or "it printed nothing"
            return Compatibility(program, version, f"`{command}` failed ({cause}); {fix}")
        if missing:
            problem = f"`{command}` lacks {', '.join(missing)}; {fix}"
            break
    if not (cancel and cancel.is_set()):
        with contextlib.suppress(OSError):
            write_note(cache, [version, problem])
    return Compatibility(program, version, problem)


def require_compatible(
    runtime: Runtime, options: Options, environ: Mapping[str, str], cancel: Flag | None = None
) -> Compatibility:
    found = inspect_cli(runtime, options, environ, cancel)
    if found.problem:
        raise Rejected(found.problem, failure="incompatible")
    return found


def old_release_failure(run: ValidRun, cancel: Flag) -> Failure | None:
    """Check whether a CLI that failed before its first model call is too old."""
    runtime, options = run.runtime, run.options
    if not runtime.oldest_version or packaged_version(runtime, run.program):
        return None
    with contextlib.suppress(Rejected):
        version = _ask_version(run.program, runtime, options, run.context.environ, cancel)
        if problem := too_old(runtime, version):
            return Failure("incompatible", problem)
    return None


def _ask_version(
    program: str,
    runtime: Runtime,
    options: Options,
    environ: Mapping[str, str],
    cancel: Flag | None,
) -> str | None:
    succeeded, printed = _run_cli([program, "--version"], runtime, options, environ, cancel)
    return found[0] if succeeded and (found := _VERSION.search(printed)) else None


def _cache_file(program: str, runtime: Runtime, environ: Mapping[str, str]) -> Path:
    """The key includes the ctime, because npm gives every file the same mtime."""
    real = os.path.realpath(program)
    found = os.stat(real)
    stamp = (found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    name = hashlib.sha256(ascii((program, real, stamp, runtime.help_needs)).encode()).hexdigest()
    return Path(make_state_dir(environ, "clis"), f"{name[:32]}.json")


def _run_cli(
    argv: Sequence[str],
    runtime: Runtime,
    options: Options,
    environ: Mapping[str, str],
    cancel: Flag | None,
) -> tuple[bool, str]:
    """Return whether the command succeeded, and what it printed."""
    options = options.for_command("exec").replace(allow_write=None, debug=None)
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(closing(Scratch(environ)))
        options = options.replace(cwd=scratch.tmp, timeout=TIMEOUT_S)
        options = options.replace(max_memory=None, max_processes=None)  # no agent runs here
        command = Command(argv, options, environ, cleanup, offline=True)
        command.env = without(command.env, command.context.private.keys, ())
        command.env |= dict.fromkeys(runtime.help_homes, command.sandbox_setup.sandbox.home)
        executed, printed = command.capture(f"{scratch.home}/output", cancel or Cancel())
    return executed.status == "finished", command.context.redactor.text(without_colour(printed))
