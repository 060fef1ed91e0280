"""`agentrun gc`: frees the disk space that delegations use."""

import os
import re
from collections.abc import Sequence

from agentrun._base.sanitize import one_line
from agentrun.batch.state import delegations_in_use
from agentrun.delegation.cleanup.gc import collect_garbage
from agentrun.errors import Rejected
from agentrun.options.parser import Parser
from agentrun.views import streams

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400, "w": 7 * 86400}
_DONE = {"remove": "removed", "salvage": "salvaged", "keep": "kept", "fail": "left"}


def parser() -> Parser:
    parser = Parser(
        prog="agentrun gc",
        description="Remove old workspaces, package caches and unused history, and recover killed\n"
        "delegations. Receipts, logs, patches, results and transcripts stay, unless you add --all.",
    )
    parser.add_argument(
        "--older-than", metavar="AGE", default="7d", help="as in 0, 90m, 12h or 2w (default: 7d)"
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="remove old transcripts and delegations, even if not applied",
    )
    parser.add_argument("--dry-run", action="store_true", help="only print what would be done")
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    verbs = set()
    age = _seconds(flags.older_than)
    for verb, path, reason in collect_garbage(
        os.environ,
        age,
        everything=flags.all,
        dry_run=flags.dry_run,
        in_use=delegations_in_use(os.environ),
    ):
        done = f"would {verb}" if flags.dry_run else _DONE[verb]
        streams.print_line(one_line(f"{done} {path}: {reason}"))
        verbs.add(verb)
    if not verbs and (flags.dry_run or os.isatty(streams.STDOUT)):  # cron gets no mail
        streams.warn(f"nothing to remove is older than {flags.older_than}; see --older-than")
    return int("fail" in verbs)


def _seconds(age: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw]?)", age.strip().lower())):
        raise Rejected(f"--older-than {age:.40} is not an age; write it like 90m, 12h, 7d or 2w")
    return float(found[1]) * _SECONDS[found[2]]
