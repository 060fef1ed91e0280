"""`agentrun mcp`: an MCP server on stdin and stdout, through which a host agent delegates."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from agentrun.delegation.candidate import load_candidate
from agentrun.delegation.plan import plan
from agentrun.delegation.task import Task
from agentrun.errors import Rejected
from agentrun.install.extras import require_extra
from agentrun.options.declarations.batch import DEFAULT_JOBS
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.types import integer
from agentrun.options.values import Options
from agentrun.options.words import split_args
from agentrun.tracking.mcp_jobs import McpJobs, require_not_delegated
from agentrun.tracking.mcp_requests import request_for
from agentrun.views import streams
from agentrun.work import Ledger

DEFAULT_MAX_JOBS = 25
_EXAMPLES = """\
The host starts it, in your repository. These options and .agentrun.toml apply to every job:
the host's model gives only the prompt.

examples:
  claude mcp add agentrun -- agentrun mcp --agent codex --check "make test"
  codex mcp add agentrun -- agentrun mcp --agent claude --timeout 1800 --max-cost 5
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun mcp",
        usage="%(prog)s [--agent AGENT] [options] [-- runtime args]",
        description="Serve the MCP tools delegate, wait, result and cancel on stdin and stdout.",
        epilog=_EXAMPLES,
    )
    server = parser.add_argument_group("server")
    server.add_argument(
        "--jobs",
        dest="at_once",
        type=_count,
        default=DEFAULT_JOBS,
        metavar="N",
        help=f"jobs at a time in this repository (default: {DEFAULT_JOBS})",
    )
    server.add_argument(
        "--max-jobs",
        type=_count,
        default=DEFAULT_MAX_JOBS,
        metavar="N",
        help=f"jobs in all, until the server is restarted (default: {DEFAULT_MAX_JOBS})",
    )
    add_flags(
        parser, "delegate", lambda option: option.level != "command" and option.name != "continues"
    )
    return parser


def main(argv: Sequence[str]) -> int:
    words, args = split_args(argv)
    flags = parser().parse(words)
    require_extra("mcp", "agentrun mcp", "mcp", "mcp_types")  # version 1 lacks the second
    require_not_delegated()
    given = read_flags(flags, "delegate", args)
    with redirect_stdout(sys.stderr):  # keep plugins' prints off stdout
        example = example_task(given)
    if os.isatty(0):
        streams.warn("this is a server for an MCP host to start; see `agentrun mcp --help`")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # there is nothing to clean up
    with Ledger() as ledger:
        import asyncio

        from agentrun.cli.mcp_server import build_server, serve

        jobs = McpJobs(ledger, example.repo, given, at_once=flags.at_once, in_all=flags.max_jobs)
        asyncio.run(serve(build_server(jobs, example)))
    return 0


def example_task(given: Options) -> Task:
    """Plan a job without starting it, so that a bad option fails now and not at each call.

    An agent without a key is only a warning: a job's answer gives the cause, and a host may show
    nothing of a server that exits.
    """
    request, context = request_for("An example.", given)
    task = plan(request, context)
    for name in task.agents:
        try:
            load_candidate(name, task, context)
        except Rejected as error:
            streams.warn(f"{name} is unavailable: {error}")
    return task.with_options(include_uncommitted=request.include_uncommitted)  # `plan` drops it


def _count(text: str) -> object:
    try:
        return integer().parse(text)
    except ValueError as expected:
        raise argparse.ArgumentTypeError(f"takes {expected}") from None
