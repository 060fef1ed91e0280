"""The calls that return when the work is over. Callbacks run on the caller's thread."""

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import IO, Any, TypeVar, Unpack

from agentrun._base.cancel import Cancel, Flag
from agentrun.api.background import Background, Job, agent_job, pass_on_stderr, prepare
from agentrun.api.keywords import ExecOptions, Path, RunOptions
from agentrun.errors import Rejected, nearest
from agentrun.events import End, Event
from agentrun.options.settings import load_settings
from agentrun.options.values import EXEC_OPTIONS
from agentrun.runner.command import Command, Executed
from agentrun.runner.dry_run import describe
from agentrun.runner.output.outbox import Output

_T = TypeVar("_T")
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
    """Run an agent, and give its `end` event. A run that fails is a result like any other.

    Raises `Rejected` for a request that cannot be carried out. Setting `cancel`, such as a
    `threading.Event`, interrupts the run; so does an exception from a callback.
    """
    return run_with_callbacks(
        agent_job(runtime, prompt, prompt_file, options), on_event, on_stderr, cancel
    )


def dry_run(
    runtime: str,
    prompt: str | None = None,
    *,
    prompt_file: Path | None = None,
    **options: Unpack[RunOptions],
) -> str:
    """Make every check that `run` would, start no agent, and give what `--dry-run` prints."""
    with ExitStack() as cleanup:
        ready = prepare(runtime, prompt, prompt_file, options, cleanup).run
        return describe(ready.argv, ready.env, ready.context, ready.sandbox_setup)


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
    """Run a plain command in the sandbox. Its output goes where it is sent, unredacted."""
    if isinstance(command, str):
        raise Rejected('a command is a list of words; write ["sh", "-c", COMMAND] for a shell')
    for name in options.keys() - set(EXEC_OPTIONS):
        raise Rejected(f"execute has no option {name!r}{nearest(name, EXEC_OPTIONS)}; remove it")

    def job(output: Output, cancel: Cancel) -> Executed:
        with ExitStack() as cleanup:
            stdio = [
                _descriptor(each, n, cleanup) for n, each in enumerate((stdin, stdout, stderr))
            ]
            request = load_settings(options).request(options, EXEC_OPTIONS)
            ready = Command(list(map(os.fspath, command)), request, dict(os.environ), cleanup)
            return ready.perform(stdio, lambda event: output.events.put([event], 0), cancel)

    return run_with_callbacks(job, on_event, pass_on_stderr, cancel)


def run_with_callbacks(
    job: Job[_T],
    on_event: Callable[[Event], object] | None,
    on_stderr: Callable[[bytes], object],
    cancel: Flag | None,
) -> _T:
    """Do the job, and hand its output to the callbacks. However this ends, the job has ended."""
    background = Background(job, cancel)
    try:
        while (items := background.outbox.take()) is not None:
            for item in items:
                if isinstance(item, bytes):
                    on_stderr(item)
                elif on_event:
                    on_event(item)
    except BaseException:
        background.stop()
        try:
            background.outbox.take()
        except KeyboardInterrupt:
            background.cancel.repeated = True
            background.outbox.take()
        raise
    return background.result()


def _descriptor(stream: Stdio, own: int, cleanup: ExitStack) -> int:
    if stream == subprocess.DEVNULL:
        return cleanup.enter_context(open(os.devnull, "r+b")).fileno()
    if isinstance(stream, int) and stream < 0:
        raise Rejected("execute makes no pipes; pass a file, a descriptor or subprocess.DEVNULL")
    return own if stream is None else stream if isinstance(stream, int) else stream.fileno()
