"""`agentrun worker`: makes attempts for the batches that are submitted to a Temporal server."""

import os
from collections.abc import Sequence

from agentrun._base.locations import make_state_dir
from agentrun.cli.fleet import temporal_server
from agentrun.cli.signals import Interrupted, Signals
from agentrun.delegation.request import split_secrets
from agentrun.errors import Rejected
from agentrun.options.declarations.batch import DEFAULT_JOBS
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.runner.context import RunContext
from agentrun.runner.outcome import exit_code
from agentrun.views import streams

_EXAMPLES = """\
It uses this machine's CLIs, keys and profiles. A run option given here overrides every task's.
TLS and the API key come from Temporal's own settings, such as TEMPORAL_API_KEY.

examples:
  agentrun worker --temporal 127.0.0.1:7233
  agentrun worker --temporal temporal.internal:7233 --jobs 8 --sandbox on --drain 600
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun worker",
        usage="%(prog)s --temporal ADDRESS [options]",
        description="Make attempts for `agentrun batch --temporal`, until stopped by a signal.",
        epilog=_EXAMPLES,
    )
    add_flags(parser, "worker")
    return parser


def main(argv: Sequence[str]) -> int:
    flags, signals = parser().parse(argv), Signals()
    given = read_flags(flags, "worker")
    settings = load_settings(given.config)
    options = settings.resolve("worker", given)
    if options.temporal is None:
        raise Rejected("a worker needs a server", fix="add --temporal ADDRESS")
    try:
        jobs, drain_s = options.jobs or DEFAULT_JOBS, options.drain or 0
        server = temporal_server(options, "agentrun worker")
        import asyncio

        from agentrun.batch.fleet import activity, artifacts, connection, worker
        from agentrun.batch.run import raise_open_file_limit

        overrides, variables = split_secrets(
            given.for_command("run").absolute(os.getcwd()), settings
        )
        environ = {n: value for n, value in os.environ.items() if not n.startswith("TEMPORAL_")}
        # Validate the options now, so that a mistake does not fail every task.
        (context := RunContext(options, environ)).require_secrets()
        for warning in context.ignored_variables:
            streams.warn(warning)
        make_state_dir(environ)
        url = artifacts.checked_url(options.artifacts) if options.artifacts else None
        raise_open_file_limit(jobs)

        async def work() -> None:
            client = await connection.connect(server)
            runner = activity.AttemptActivity(
                artifacts=url,
                options=overrides,
                variables=variables,
                hidden=connection.secret_files(),
                environ=environ,
                log=streams.warn,
            )
            signals.started = True
            streams.warn(f"serving {server.task_queue!r} at {server.address}, {jobs} at a time")
            await worker.serve(client, server.task_queue, runner, jobs, drain_s, signals.cancel)

        asyncio.run(work())
    except Interrupted:
        return exit_code("interrupted", signals.cancel.signal)
    return 0
