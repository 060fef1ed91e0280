"""The blocking calls of the Python API. Callbacks run on the caller's thread."""

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import IO, Any, Unpack

from agentrun._base.cancel import Cancel, Flag
from agentrun.api.jobs import agent_job, run_request
from agentrun.api.keywords import ExecOptions, Path, RunOptions
from agentrun.errors import Rejected
from agentrun.events import End, Event
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from agentrun.runner.background import pass_on_stderr, run_with_callbacks
from agentrun.runner.command import Command, Executed
from agentrun.runner.dry_run import describe
from agentrun.runner.output.outbox import Output
from agentrun.tracking.runs import prepare_run

#: A file or descriptor, `subprocess.DEVNULL`, or None for this process's own.
Stdio = IO[Any] | int | None


def run(
    runtime: str,
    prompt: str | None = None,
    *,
    prompt_file: Path | None = None,
    on_event: Callable[[Event], object] | None = None,
    on_stderr: Callable[[bytes], object] = pass_on_stderr,
    cancel: Flag | None = None,
    **options: Unpack[RunOptions],
) -> End:
    """Run an agent and return its `end` event, also if the run fails.

    Raises `Rejected` for an invalid request. Setting `cancel`, such as a `threading.Event`,
    interrupts the run. So does an exception from a callback.
    """
    job = agent_job(runtime, prompt, prompt_file, options)
    return run_with_callbacks(job, on_event, on_stderr, cancel)


def dry_run(
    runtime: str,
    prompt: str | None = None,
    *,
    prompt_file: Path | None = None,
    **options: Unpack[RunOptions],
) -> str:
    """Validate a run without starting the agent, and return what `--dry-run` prints."""
    with ExitStack() as cleanup:
        ready = prepare_run(run_request(runtime, prompt, prompt_file, options), cleanup).prepared
        return describe(ready.argv, ready.env, ready.context, ready.sandbox_setup, ready.access)


def execute(
    command: Sequence[str],
    *,
    stdin: Stdio = subprocess.DEVNULL,
    stdout: Stdio = None,
    stderr: Stdio = None,
    on_event: Callable[[Event], object] | None = None,
    cancel: Flag | None = None,
    **options: Unpack[ExecOptions],
) -> Executed:
    """Run a plain command in the sandbox. Its output is not redacted."""
    if isinstance(command, str):
        raise Rejected('a command is a list of words; write ["sh", "-c", COMMAND] for a shell')
    given = Options.parse(options, "exec")

    def job(output: Output, cancel: Cancel) -> Executed:
        with ExitStack() as cleanup:
            stdio = [_descriptor(s, n, cleanup) for n, s in enumerate((stdin, stdout, stderr))]
            request = load_settings(given.config).resolve("exec", given)
            ready = Command(list(map(os.fspath, command)), request, dict(os.environ), cleanup)
            ready.sandbox_setup.warnings[:0] = ready.context.ignored_variables
            return ready.run(stdio, lambda event: output.events.put([event], 0), cancel)

    return run_with_callbacks(job, on_event, pass_on_stderr, cancel)


def _descriptor(stream: Stdio, own: int, cleanup: ExitStack) -> int:
    if stream == subprocess.DEVNULL:
        return cleanup.enter_context(open(os.devnull, "r+b")).fileno()
    if isinstance(stream, int) and stream < 0:
        raise Rejected("execute makes no pipes; pass a file, a descriptor or subprocess.DEVNULL")
    return own if stream is None else stream if isinstance(stream, int) else stream.fileno()
