"""`agentrun RUNTIME`: one run. However it ends, stdout gets exactly one `end` event."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING, Literal

from agentrun._base.sanitize import one_line
from agentrun.cli.signals import Interrupted, Signals
from agentrun.errors import Rejected, closest, explain, nearest
from agentrun.install import discovery
from agentrun.loading.observers import new_run_id, observing, publish
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.settings import Settings, load_settings
from agentrun.options.values import OPTIONS
from agentrun.options.words import plain_flags, split_args, value_of
from agentrun.runner.inputs.prompt import PROMPT_FLAGS, add_prompt_options, read_prompt
from agentrun.runner.outcome import exit_code, interruption
from agentrun.runner.request import RunRequest
from agentrun.tracking.runs import prepare_run
from agentrun.views import streams
from agentrun.views.printer import Printer, default_format

if TYPE_CHECKING:
    from agentrun.options.parser import Parser

_EXAMPLES = """\
examples:
  %(prog)s --script demo --prompt "Look around"
  %(prog)s --prompt-file task.md --timeout 900 --max-turns 50 --allow-host @pypi
  git diff | %(prog)s --append-system-prompt "Review this diff" --format text

exit codes:
  0 finished, 1 failed, 2 rejected, 3 timeout, 4 limit, 128+N interrupted by signal N
"""


def parser(name: str = "RUNTIME") -> "Parser":
    from agentrun.options.parser import Parser

    parser = Parser(
        prog=f"agentrun {name}".replace("%", "%%"),
        usage="%(prog)s [options] [-- runtime args]",
        description="Run the agent in a sandbox, print its events, and exit with its outcome.",
        epilog=_EXAMPLES,
    )
    add_prompt_options(parser)
    add_flags(parser, "run")
    parser.add_argument(
        "--dry-run", action="store_true", help="validate everything, and start no agent"
    )
    return parser


def main(argv: Sequence[str]) -> int:
    return StreamCommand(argv).main()


class StreamCommand:
    """The base of commands that print events on stdout. A subclass overrides `_run`."""

    def __init__(self, argv: Sequence[str]) -> None:
        self._words, self._args = split_args(argv)
        self._format = _format_asked(self._words)
        self._printer: Printer | None = None
        self._deadline: float | None = None
        self._signals = Signals()

    @observing()
    def main(self) -> int:
        cancel = self._signals.cancel
        try:
            with ExitStack() as cleanup:
                try:
                    code = self._run(cleanup)
                except OSError as error:
                    if self._printer or isinstance(error, BrokenPipeError):
                        raise
                    raise Rejected(explain(error), failure="sandbox") from None
                finally:
                    self._signals.started = True
        except Rejected as error:
            streams.warn(detail := one_line(str(error)))
            code = self._end("rejected", detail, error.failure)
        except Interrupted:
            detail = interruption(cancel.signal or signal.SIGINT)
            code = self._end("interrupted", detail)
        if self._printer:
            self._printer.finish(cancel, self._deadline)
            if isinstance(self._printer.error, BrokenPipeError):
                return code or 128 + signal.SIGPIPE
            if self._printer.error:
                streams.warn(f"cannot write to stdout: {self._printer.error.strerror}")
                return 1
        return code

    def _run(self, cleanup: ExitStack) -> int:
        if not self._words or self._words[0].startswith("-"):
            raise Rejected("name a runtime first, as in `agentrun codex`; see `agentrun --help`")
        name, *words = self._words
        config = value_of("--config", self._words)
        settings = load_settings(config and os.path.expanduser(config))
        _check_name(name, settings)
        flags = plain_flags(words, "run", PROMPT_FLAGS) or parser(name).parse(words)
        cleanup.enter_context(redirect_stdout(sys.stderr))  # stdout is only for events
        given = read_flags(flags, "run", self._args)
        runtime, options = settings.for_agent(name, given)
        self._format = options.format or self._format
        prompt = read_prompt(flags, options.timeout)
        run, start = prepare_run(RunRequest(name, given, runtime, options, prompt), cleanup)
        if flags.dry_run:
            from agentrun.runner.dry_run import describe

            for warning in run.warnings:
                streams.warn(warning)
            plan = describe(run.argv, run.env, run.context, run.sandbox_setup, run.access)
            streams.write(streams.STDOUT, plan.encode())
            return 0
        self._signals.started = True
        self._printer = Printer(self._format)
        self._deadline = options.timeout and time.monotonic() + options.timeout
        return start(self._printer.output, self._signals.cancel).exit_code

    def _end(
        self, status: Literal["rejected", "interrupted"], detail: str, failure: str | None = None
    ) -> int:
        from agentrun.events import End

        end = End(status=status, detail=detail, failure=failure)
        self._printer = self._printer or Printer(self._format)
        self._printer.output.events.put([end], 0)
        publish(end, run=new_run_id())
        return exit_code(end.status, self._signals.cancel.signal)


def _check_name(name: str, settings: Settings) -> None:
    """Called before the flags are read, or a misspelt command would fail on its own flags."""
    from agentrun.cli.main import COMMANDS

    agents = {*settings.profiles, *(entry.name for entry in discovery.entries(discovery.RUNTIMES))}
    if name not in agents and closest(name, [*agents, *COMMANDS]) in COMMANDS:
        raise Rejected(
            f"unknown command {name!r}{nearest(name, COMMANDS)}", fix="see `agentrun --help`"
        )
    discovery.find(discovery.RUNTIMES, settings.profile(name).runtime, "runtime")


def _format_asked(words: Sequence[str]) -> str:
    """Find the output format before parsing the flags, so that a usage error uses it too."""
    asked = value_of("--format", words) or os.environ.get("AGENTRUN_FORMAT", "")
    return asked if asked in OPTIONS["format"].type.choices else default_format()
