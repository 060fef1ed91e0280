"""`agentrun worker`: makes attempts for the batches that are submitted to a Temporal server."""

import os
import signal
from collections.abc import Sequence

from agentrun._base.locations import make_state_dir
from agentrun.cli.batch_options import JOBS, add_fleet_options, amount_of, jobs_of, server_of
from agentrun.cli.signals import Interrupted, Signals
from agentrun.delegation.request import NOT_FOR_DELEGATIONS, read_order
from agentrun.errors import Rejected
from agentrun.options.flags import RUN_OPTIONS, add_options, given_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.runner.inputs.variables import passed_variables
from agentrun.views import streams

_EXAMPLES = """\
It uses this machine's CLIs, keys and profiles. A run option given here holds over every task's.
TLS and the API key come from Temporal's own settings, such as TEMPORAL_API_KEY.

examples:
  agentrun worker --temporal 127.0.0.1:7233
  agentrun worker --temporal temporal.internal:7233 --jobs 8 --sandbox on --drain 600
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun worker",
        usage="%(prog)s --temporal ADDRESS [options]",
        description="Make attempts for `agentrun batch --temporal`, until a signal comes.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--jobs", metavar="N", help=f"attempts at a time (default: {JOBS})")
    parser.add_argument(
        "--drain", metavar="SECONDS", help="after a signal, let attempts go on for this long"
    )
    add_fleet_options(parser, "this machine's name for them (default: the submitter's)")
    left_out = (*NOT_FOR_DELEGATIONS, "format", "image", "output_schema")
    add_options(parser, [name for name in RUN_OPTIONS if name not in left_out])
    return parser


def main(argv: Sequence[str]) -> int:
    flags, signals = parser().parse(argv), Signals()
    if flags.temporal is None:
        raise Rejected("a worker needs a server; add --temporal ADDRESS")
    try:
        jobs, drain_s = jobs_of(flags) or JOBS, amount_of(flags.drain, "--drain") or 0
        server = server_of(flags, "agentrun worker")
        import asyncio

        from agentrun.batch.fleet import activity, artifacts, connection, worker
        from agentrun.batch.run import raise_open_file_limit

        order, variables = read_order("?", given_flags(flags) | {"agents": "?"}, os.getcwd())
        environ = {n: value for n, value in os.environ.items() if not n.startswith("TEMPORAL_")}
        # So that a mistake shows now, and not as each task's failure.
        passed_variables(load_settings(order.options).request(given_flags(flags)), environ)
        make_state_dir(environ)
        url = None if flags.artifacts is None else artifacts.checked_url(flags.artifacts)
        raise_open_file_limit(jobs)

        async def work() -> None:
            client = await connection.connect(server)
            errands = activity.AttemptActivity(
                artifacts=url,
                options=order.options,
                variables=variables,
                hidden=connection.secret_files(),
                environ=environ,
                tell=streams.warn,
            )
            signals.started = True
            streams.warn(f"serving {server.task_queue!r} at {server.address}, {jobs} at a time")
            await worker.serve(client, server.task_queue, errands, jobs, drain_s, signals.cancel)

        asyncio.run(work())
    except Interrupted:
        return 128 + (signals.cancel.signal or signal.SIGINT)
    return 0
