"""How a batch is run, on this machine or on a fleet."""

from agentrun.options import types
from agentrun.options.spec import Option, OptionGroup
from agentrun.options.types import integer, number

DEFAULT_JOBS = 4


class BatchOptions(
    OptionGroup, title="batch", commands=("batch",), level="command", setting="global"
):
    jobs = Option(
        integer(1, 1024),
        f"tasks at a time (default: {DEFAULT_JOBS}; a batch gives a fleet all at once)",
        commands=("batch", "worker"),
    )
    compare = Option(types.SWITCH, "give every task to every agent")
    tries = Option(integer(1, 1000).with_default(1), "run each task this often, and report pass@k")
    budget = Option(types.DOLLARS, "start no task once this is spent")
    out = Option(types.FOLDER, "for results.jsonl, junit.xml and report.html")
    restart = Option(types.SWITCH, "abandon an unfinished batch, and start again", setting="none")
    retry_failed = Option(
        types.SWITCH, "run only what did not pass in the last report, and update it", setting="none"
    )


class FleetOptions(
    OptionGroup, title="fleet", commands=("batch", "worker"), level="command", setting="global"
):
    temporal = Option(
        types.TEXT, "the Temporal server, as HOST:PORT", metavar="ADDRESS", sensitive=True
    )
    namespace = Option(types.NAME, "default: from Temporal's own settings")
    task_queue = Option(types.NAME.with_default("agentrun"), "the task queue")
    artifacts = Option(
        types.FOLDER_OR_URL,
        "a folder that the fleet shares, or s3://BUCKET/PREFIX; a worker's default is the batch's",
        metavar="URL",
        sensitive=True,
    )
    heartbeat_timeout = Option(
        number(4, 86400).with_default(60.0),
        "treat a silent worker as dead after this long",
        commands=("batch",),
    )
    drain = Option(
        types.SECONDS, "after a signal, let attempts continue for this long", commands=("worker",)
    )
