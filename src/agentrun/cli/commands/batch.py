"""`agentrun batch`: every task of a file, and a report."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, redirect_stdout
from typing import TYPE_CHECKING

from agentrun._base.locations import state_dir
from agentrun.cli.batch_options import JOBS, add_fleet_options, amount_of, jobs_of, server_of
from agentrun.cli.commands.delegate import add_order_options, order_options
from agentrun.cli.signals import Interrupted, Signals
from agentrun.errors import Rejected
from agentrun.options.flags import add_options
from agentrun.options.parser import Parser, split_args
from agentrun.options.settings import load_settings
from agentrun.views import streams
from agentrun.views.printer import default_format

if TYPE_CHECKING:
    from agentrun.batch.executor import Executor
    from agentrun.cli.views.batch import View

#: How many of the tasks that a fleet was given are followed at a time.
FOLLOWED = 16
HEARTBEAT_TIMEOUT_S = 60.0
_EXAMPLES = """\
A flag of `delegate` or of a run holds for each task that does not set that field itself.

FILE is JSON Lines, or TOML with [defaults] and [[task]]:
  {"id": "fix-login", "repo": "shop", "prompt": "Fix the login test", "agents": ["codex"]}

examples:
  agentrun batch tasks.toml --jobs 8 --budget 50 --out report
  agentrun batch tasks.jsonl --agent claude --agent codex --compare --check "make test"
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
    add = parser.add_argument
    add("--jobs", metavar="N", help=f"tasks at a time (default: {JOBS}, or all on a fleet)")
    add("--compare", action="store_true", help="give every task to every agent")
    add("--budget", metavar="USD", help="start no task once this is spent")
    add("--out", metavar="DIR", help="for results.jsonl, junit.xml and report.html")
    add("--restart", action="store_true", help="give up an unfinished batch, and start anew")
    add("--dry-run", action="store_true", help="check the file and each repository; start nothing")
    add("--work", metavar="ID", help="record the tasks in this Work, and not in a new one")
    fleet = add_fleet_options(parser, "a folder that the workers share, or s3://BUCKET/PREFIX")
    fleet.add_argument(
        "--heartbeat-timeout",
        metavar="SECONDS",
        help=f"take a silent worker for dead after this long (default: {HEARTBEAT_TIMEOUT_S:g})",
    )
    add_order_options(parser)
    add_options(parser, ["format"])
    return parser


def main(argv: Sequence[str]) -> int:
    words, args = split_args(argv)
    flags, signals = parser().parse(words), Signals()
    try:
        with ExitStack() as cleanup, redirect_stdout(sys.stderr):  # a plugin's print is no result
            return _run(flags, args, signals, cleanup)
    except Interrupted:
        return 128 + (signals.cancel.signal or signal.SIGINT)


def _run(flags: argparse.Namespace, args: list[str], signals: Signals, cleanup: ExitStack) -> int:
    from agentrun.batch.repos.pins import Repos
    from agentrun.batch.run import BatchRun
    from agentrun.batch.state import BatchState
    from agentrun.batch.taskfile.tasks import Tasks
    from agentrun.cli.views.batch import View

    jobs, budget, cancel = jobs_of(flags), amount_of(flags.budget, "--budget"), signals.cancel
    if flags.out == "":
        raise Rejected("--out is blank; name a folder")
    given = order_options(flags, args) | {"work": flags.work}
    asked = {"format": given.pop("format", None)}
    view = View(load_settings(given).request(asked, ["format"]).format or default_format())
    executor, place = _executor(flags, signals, view)
    tasks = cleanup.enter_context(
        closing(Tasks(flags.file, given, executor.vet, compare=flags.compare))
    )
    if flags.dry_run:
        return view.rehearse(tasks, Repos(tasks.bases, {}, cancel), executor)
    state = cleanup.enter_context(
        closing(BatchState(tasks.identity + place, restart=flags.restart))
    )
    executor.connect()
    repos = Repos(tasks.bases, state.pins, cancel)
    signals.started = True
    batch_run = BatchRun(tasks, state, repos, executor, cancel, flags.out, budget)
    for fault in repos.faults.values():
        view.warn(f"the tasks of one repository will fail: {fault}")
    queued = not (executor.here or jobs or budget)
    with view.following(batch_run):
        summary = batch_run.run(FOLLOWED if queued else jobs or JOBS, queued=queued)
    batch_run.end()
    view.conclude(batch_run, summary)
    if cancel.signal and not batch_run.loop.complete:
        return 128 + cancel.signal
    if batch_run.loop.halt:
        streams.warn(f"{batch_run.loop.halt}; the same command then continues the batch")
    return 0 if summary.good == len(summary.rows) else 1


def _executor(flags: argparse.Namespace, signals: Signals, view: "View") -> tuple["Executor", str]:
    """With what tells one fleet from another."""
    if flags.temporal is None:
        for name in ("namespace", "task_queue", "artifacts", "heartbeat_timeout"):
            if getattr(flags, name) is not None:
                raise Rejected(f"--{name.replace('_', '-')} is for a fleet; add --temporal ADDRESS")
        from agentrun.batch.local_executor import LocalExecutor

        return LocalExecutor(view.warn), ""
    server = server_of(flags, "--temporal")
    from agentrun.batch.fleet.artifacts import checked_url
    from agentrun.batch.fleet.submitter import FleetExecutor

    if flags.artifacts is None and not server.is_local:
        raise Rejected("workers elsewhere need --artifacts; name a shared folder or s3://BUCKET")
    own = os.path.join(state_dir(os.environ), "artifacts")
    artifacts = checked_url(own if flags.artifacts is None else flags.artifacts)
    timeout = amount_of(flags.heartbeat_timeout, "--heartbeat-timeout") or HEARTBEAT_TIMEOUT_S
    if not 4 <= timeout <= 86400:
        raise Rejected("--heartbeat-timeout takes 4 to 86,400 seconds; correct it")
    return FleetExecutor(server, artifacts, timeout, signals.cancel, view.warn), repr(
        (*server, artifacts)
    )
