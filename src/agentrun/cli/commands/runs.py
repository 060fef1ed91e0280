"""`agentrun runs`: lists runs, delegations and batches."""

import os
from collections.abc import Sequence

from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.history.index import HistoryIndex
from agentrun.options.parser import Parser
from agentrun.views import streams
from agentrun.views.history import table


def parser() -> Parser:
    parser = Parser(
        prog="agentrun runs",
        description="List runs, delegations and batches with status and cost, the latest last.",
        epilog="`agentrun log ID` shows what an agent did.",
    )
    parser.add_argument(
        "id", metavar="ID", nargs="?", help="list this batch's tasks, or this delegation's runs"
    )
    parser.add_argument("--last", metavar="N", type=int, help="list only the latest N")
    parser.add_argument("--json", action="store_true", help="print a JSON array")
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    if flags.last is not None and flags.last < 1:
        raise Rejected("--last takes a number from 1 up")
    items = HistoryIndex(os.environ).items(flags.id)[-(flags.last or 0) :]
    if flags.json:
        streams.print_line(json_line(items))
    elif items:
        streams.print_lines(table(items, streams.painter(), streams.terminal_width()))
    else:
        streams.warn(f"no run {'is recorded yet' if flags.id is None else 'of it is recorded'}")
    return 0
