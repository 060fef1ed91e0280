"""`agentrun exec`: a plain command in the sandbox. Its stdio and exit code pass through."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from agentrun.cli.signals import Interrupted, Signals
from agentrun.errors import Rejected
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.settings import load_settings
from agentrun.options.words import plain_flags, split_args
from agentrun.runner.command import Command
from agentrun.runner.outcome import exit_code
from agentrun.views import streams

if TYPE_CHECKING:
    from agentrun.options.parser import Parser

_EXAMPLES = """\
examples:
  agentrun exec -- make test
  agentrun exec --allow-host @npm -- npm ci
  agentrun exec --allow-host localhost:5432 --env PGPASSWORD -- psql -h localhost

The exit code is the command's, or 2 if it was not started, 3 after --timeout, and 4 at
--max-memory or --max-processes.
"""


def parser() -> "Parser":
    from agentrun.options.parser import Parser

    parser = Parser(
        prog="agentrun exec",
        usage="%(prog)s [options] -- COMMAND...",
        description="Run a command in the sandbox that an agent would get.",
        epilog=_EXAMPLES,
    )
    add_flags(parser, "exec")
    parser.add_argument(
        "--dry-run", action="store_true", help="validate everything, and start nothing"
    )
    return parser


def main(argv: Sequence[str]) -> int:
    words, command = split_args(argv)
    if not command and not {"-h", "--help"} & set(words):
        raise Rejected("exec needs a command after `--`; write `agentrun exec -- COMMAND`")
    flags = plain_flags(words, "exec") or parser().parse(words)
    signals = Signals()
    try:
        with ExitStack() as cleanup:
            given = read_flags(flags, "exec")
            options = load_settings(given.config).resolve("exec", given)
            ready = Command(command, options, os.environ, cleanup)
            signals.started = True
            ready.sandbox_setup.warnings[:0] = ready.context.ignored_variables
            if flags.dry_run:
                from agentrun.runner.dry_run import describe

                for warning in ready.sandbox_setup.warnings:
                    streams.warn(warning)
                plan = describe(ready.argv, ready.env, ready.context, ready.sandbox_setup)
                streams.write(streams.STDOUT, plan.encode())
                return 0
            if options.debug:
                streams.warn(f"[debug] temp dirs, kept: {ready.sandbox_setup.scratch.path}")
            executed = ready.run((0, 1, 2), _print_event, signals.cancel)
    except Interrupted:
        return exit_code("interrupted", signals.cancel.signal)
    if executed.status == "timeout":
        streams.warn(f"stopped after --timeout {options.timeout:g} s")
    if executed.status in ("timeout", "limit", "interrupted"):
        return exit_code(executed.status, signals.cancel.signal)
    return executed.exit_code


def _print_event(event: object) -> None:
    from agentrun.events import Network, Notice

    if isinstance(event, Notice):
        streams.warn(event.message)
    elif isinstance(event, Network) and not event.allowed:
        from agentrun.network.hosts import authority

        streams.warn(f"net denied {authority(event.host, event.port)} ({event.reason})")
