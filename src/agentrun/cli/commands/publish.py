"""`agentrun publish`: opens or updates the pull request of a delegation, and prints its URL."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from agentrun.errors import Rejected
from agentrun.options.parser import Parser
from agentrun.runner.outcome import exit_code
from agentrun.views import streams

if TYPE_CHECKING:
    from agentrun.publishing.request import Publication

_EPILOG = """\
The token comes from the forge's usual variable. Repeating the command, or publishing a follow-up,
updates the same pull request. After a crash, the same command continues.

examples:
  agentrun publish 3f2a --note "Closes #12"
  agentrun publish report/ --branch upgrade-node

exit codes:
  0 published, 1 the pull request was closed or a task of a batch failed, 2 rejected
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun publish",
        description="Push a delegation's result, open a draft pull request, and print its URL.",
        epilog=_EPILOG,
    )
    add = parser.add_argument
    add("id", metavar="ID", help="a delegation's or a batch's id, or the folder of a report")
    add("--repo", metavar="DIR", help="publish from this clone instead")
    add("--remote", metavar="NAME", help="a git remote, or a URL (default: origin)")
    add("--forge", metavar="NAME", help="the kind of forge (default: found from the remote)")
    add("--forge-url", metavar="URL", help="the forge's address, if the remote does not show it")
    add("--branch", metavar="NAME", help="the branch to push (default: agentrun/ID)")
    add("--target", metavar="BRANCH", help="the branch to merge into (default: the base's)")
    add("--note", metavar="TEXT", help="your own text, above the receipt; it may close issues")
    add("--ready", action="store_true", help="open it as ready for review, and not as a draft")
    add("--sign", action="store_true", help="sign the commit with your git settings")
    add("--dry-run", action="store_true", help="read from the forge, and say what would happen")
    add("--json", action="store_true", help="print one JSON object for each result")
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    from agentrun.cli.signals import Signals
    from agentrun.delegation.storage import records
    from agentrun.publishing.batches import find_batch, publish_batch
    from agentrun.publishing.request import PublishContext, PublishRequest
    from agentrun.publishing.run import publish

    request = PublishRequest(**{f.name: getattr(flags, f.name) for f in fields(PublishRequest)})
    cancel = Signals(started=True).cancel
    context = PublishContext(environ=dict(os.environ), cancel=cancel, on_notice=streams.warn)
    counts = Counter[str]()
    try:
        if not (results := find_batch(flags.id, os.environ)):
            _print(
                done := publish(records.find(flags.id, os.environ), request, context), flags.json
            )
            return int(done.status == "closed")
        for done in publish_batch(results, request, context):
            counts[done.status] += 1
            _print(done, flags.json)
    except Rejected as error:
        if not cancel.is_set():
            raise
        streams.warn(str(error))
    if cancel.is_set():
        return exit_code("interrupted", cancel.signal)
    if counts.keys() <= {"skipped"}:
        raise Rejected("no task of this batch passed, so there is nothing to publish")
    streams.warn(", ".join(f"{count} {status}" for status, count in counts.items()))
    return int("failed" in counts)


def _print(done: "Publication", as_json: bool) -> None:
    from agentrun.events import json_line

    task = f"{done.task}: " if done.task else ""
    planned = done.dry_run and done.status in ("opened", "updated")
    for warning in done.warnings:
        streams.warn(f"{task}warning: {warning}")
    streams.warn(f"{task}{'would have ' * planned}{done.status}: {done.reason}")
    if as_json:
        streams.print_line(json_line(done.to_dict()))
    elif done.url:
        streams.print_line(done.url)
