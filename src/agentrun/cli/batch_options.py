"""The flags that `batch` and `worker` share. Temporal is imported only once one of them is used."""

import argparse
from typing import TYPE_CHECKING, cast

from agentrun.errors import Rejected
from agentrun.install.extras import require_extra
from agentrun.options.values import OPTIONS

if TYPE_CHECKING:
    from agentrun.batch.fleet.connection import Server

JOBS, MAX_JOBS = 4, 1024
TASK_QUEUE = "agentrun"


def add_fleet_options(parser: argparse.ArgumentParser, artifacts: str) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("fleet")
    group.add_argument("--temporal", metavar="ADDRESS", help="the Temporal server, as HOST:PORT")
    group.add_argument("--namespace", metavar="NAME", help="default: Temporal's own settings")
    group.add_argument("--task-queue", metavar="NAME", help=f"default: {TASK_QUEUE}")
    group.add_argument("--artifacts", metavar="URL", help=artifacts)
    return group


def server_of(flags: argparse.Namespace, needed_by: str) -> "Server":
    require_extra("fleet", needed_by, "temporalio", "fsspec")
    from agentrun.batch.fleet.connection import Server, checked_address

    namespace, queue = (
        None if value is None else str(OPTIONS["model"].check(value, flag))
        for flag, value in (("--namespace", flags.namespace), ("--task-queue", flags.task_queue))
    )
    return Server(checked_address(flags.temporal), namespace, queue or TASK_QUEUE)


def jobs_of(flags: argparse.Namespace) -> int | None:
    if flags.jobs is None:
        return None
    if (jobs := cast(int, OPTIONS["max_turns"].check(flags.jobs, "--jobs"))) > MAX_JOBS:
        raise Rejected(f"--jobs takes up to {MAX_JOBS:,}; lower it")
    return jobs


def amount_of(value: str | None, flag: str) -> float | None:
    return None if value is None else cast(float, OPTIONS["timeout"].check(value, flag))
