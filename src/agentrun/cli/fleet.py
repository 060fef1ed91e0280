"""Reads the fleet options that `batch` and `worker` share. Temporal is imported only here."""

from typing import TYPE_CHECKING

from agentrun.install.extras import require_extra
from agentrun.options.values import Options

if TYPE_CHECKING:
    from agentrun.batch.fleet.connection import TemporalServer


def temporal_server(options: Options, needed_by: str) -> "TemporalServer":
    require_extra("fleet", needed_by, "temporalio", "fsspec")
    from agentrun.batch.fleet.connection import TemporalServer, checked_address

    address = checked_address(options.temporal or "")
    return TemporalServer(address, options.namespace, options.task_queue)
