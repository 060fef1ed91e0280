"""`agentrun batch`: delegates every task of a file, and writes a report."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING

from agentrun._base.locations import state_dir
from agentrun.cli.fleet import temporal_server
from agentrun.cli.signals import Interrupted, Signals
from agentrun.errors import Rejected
from agentrun.options.declarations.batch import DEFAULT_JOBS, FleetOptions
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.options.values import OPTIONS, Options
from agentrun.options.words import split_args
from agentrun.runner.outcome import exit_code
from agentrun.views import streams
from agentrun.views.printer import default_format

if TYPE_CHECKING:
    from agentrun.batch.executor import Executor
    from agentrun.cli.views.batch import BatchView

#: How many of the tasks queued on a fleet are waited for at a time.
FOLLOWED = 16
_EXAMPLES = """\
A flag of `delegate` or of a run applies to each task that does not set that field itself.

FILE is JSON Lines, or TOML with [defaults] and [[task]]:
  {"id": "fix-login", "repo": "shop", "prompt": "Fix the login test", "agents": ["codex"]}

examples:
  agentrun batch tasks.toml --jobs 8 --budget 50 --out report
  agentrun batch tasks.jsonl --agent claude --agent codex --compare --check "make test"
  agentrun batch tasks.toml --out report --retry-failed
  agentrun batch tasks.toml --temporal temporal.internal:7233 --artifacts s3://bucket/agentrun

After a crash or Ctrl-C, the same command continues the batch.

exit codes:
  0 every task passed, 1 one did not, 2 rejected, 128+N interrupted
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun batch",
        usage="%(prog)s FILE [options] [-- runtime args]",
        description="Delegate every task of a file, and write a report.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("file", metavar="FILE", help="the tasks; - is stdin")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="validate the file and each repository; start nothing",
    )
    add_flags(parser, "batch")
    return parser


def main(argv: Sequence[str]) -> int:
    words, args = split_args(argv)
    flags, signals = parser().parse(words), Signals()
    try:
        with ExitStack() as cleanup, redirect_stdout(sys.stderr):  # keep plugins' prints off stdout
            return _run(flags, args, signals, cleanup)
    except Interrupted:
        return exit_code("interrupted", signals.cancel.signal)


def _run(flags: argparse.Namespace, args: list[str], signals: Signals, cleanup: ExitStack) -> int:
    from agentrun.batch.repos.pins import Repos
    from agentrun.batch.run import BatchRun
    from agentrun.batch.state import BatchState
    from agentrun.batch.taskfile.tasks import Tasks
    from agentrun.cli.views.batch import BatchView
    from agentrun.delegation.git.client import remembering_output

    given = read_flags(flags, "batch", args)
    options = load_settings(given.config).resolve("batch", given)
    jobs, budget, cancel = options.jobs, options.budget, signals.cancel
    view = BatchView(options.format or default_format())
    executor, place = _executor(given, options, signals, view)
    compare, tries = options.compare, options.tries
    tasks = Tasks(flags.file, given, executor.validate, compare=compare, tries=tries)
    cleanup.callback(tasks.close)
    if flags.dry_run:
        repos = Repos(tasks.bases, {}, cancel)
        with remembering_output():
            return view.dry_run(tasks, repos, executor)
    state = BatchState(tasks.identity + place, restart=options.restart, retry=options.retry_failed)
    cleanup.callback(state.close)
    executor.connect()
    repos = Repos(tasks.bases, state.pins, cancel)
    signals.started = True
    batch_run = BatchRun(tasks, state, repos, executor, cancel, options.out, budget)
    for fault in repos.faults.values():
        view.warn(f"the tasks of one repository will fail: {fault}")
    queued = not (executor.here or jobs or budget)
    with view.showing_progress(batch_run):
        summary = batch_run.run(FOLLOWED if queued else jobs or DEFAULT_JOBS, queued=queued)
    batch_run.end()
    view.print_summary(batch_run, summary)
    if cancel.signal and not batch_run.scheduler.complete:
        return 128 + cancel.signal
    if batch_run.scheduler.halt:
        streams.warn(f"{batch_run.scheduler.halt}; the same command then continues the batch")
    return 0 if summary.good == len(summary.rows) else 1


def _executor(
    given: Options, options: Options, signals: Signals, view: "BatchView"
) -> tuple["Executor", str]:
    """The executor, and text that distinguishes one fleet from another."""
    if options.temporal is None:
        for name in given.only(lambda option: option.name in vars(FleetOptions)).given:
            raise Rejected(f"{OPTIONS[name].flag} is for a fleet", fix="add --temporal ADDRESS")
        from agentrun.batch.local_executor import LocalExecutor

        return LocalExecutor(view.warn), ""
    server = temporal_server(options, "--temporal")
    from agentrun.batch.fleet.artifacts import checked_url
    from agentrun.batch.fleet.submitter import FleetExecutor

    if options.artifacts is None and not server.is_local:
        raise Rejected("workers elsewhere need --artifacts; name a shared folder or s3://BUCKET")
    artifacts = checked_url(options.artifacts or os.path.join(state_dir(os.environ), "artifacts"))
    fleet = FleetExecutor(server, artifacts, options.heartbeat_timeout, signals.cancel, view.warn)
    return fleet, repr((*server, artifacts))
