"""`agentrun apply`: prints the name of the branch that it made, or the paths that it changed."""

import argparse
import os
import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress

from agentrun._base.paths import within
from agentrun._base.sanitize import one_line
from agentrun.cli.signals import Interrupted, Signals
from agentrun.delegation.apply import apply
from agentrun.delegation.apply_files import apply_to_files, require_no_branch_options
from agentrun.delegation.attempt.report import escaped
from agentrun.delegation.storage import records
from agentrun.options.parser import Parser
from agentrun.views import streams

_EXAMPLES = """\
examples:
  git merge "$(agentrun apply 3f2a)"
  agentrun apply 3f2a --working-tree
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun apply",
        description="Create a branch at a delegation's commit, and print its name.\n"
        "Your HEAD and index stay as they are. Your files change only with --working-tree.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("id", metavar="ID", help="the delegation's id, or a unique prefix")
    parser.add_argument("--branch", metavar="NAME", help="default: agentrun/ID")
    parser.add_argument("--repo", metavar="DIR", help="apply it to this clone instead")
    parser.add_argument(
        "--sign", action="store_true", help="sign the commit, as `git commit -S` would"
    )
    parser.add_argument(
        "--working-tree",
        action="store_true",
        help="change your files instead, and print their paths; a conflict changes nothing",
    )
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    signals = Signals()  # so that the temporary folders are removed
    try:
        return _apply(flags)
    except Interrupted:
        return 128 + (signals.cancel.signal or signal.SIGINT)


def _apply(flags: argparse.Namespace) -> int:
    record = records.find(flags.id, os.environ)
    if flags.working_tree:
        require_no_branch_options(flags.branch, flags.sign)
        paths = apply_to_files(record, os.environ, flags.repo, warn=streams.warn)
        streams.print_lines(one_line(escaped(path)) for path in paths)
        _name_other_checkout(record, flags.repo)
        return 0
    branch = apply(record, os.environ, flags.branch, flags.repo, sign=flags.sign, warn=streams.warn)
    streams.write(streams.STDOUT, os.fsencode(branch) + b"\n")
    _name_other_checkout(record, flags.repo)
    if os.isatty(streams.STDOUT):
        streams.warn(f"created the branch; merge it with `git merge {shlex.quote(branch)}`")
    return 0


def _name_other_checkout(record: records.Record, given: str | None) -> None:
    """The paths and the branch that were printed would read as those of the current folder."""
    repo = record.require_receipt().repo
    with suppress(FileNotFoundError):  # the current folder was deleted
        if not (given or within(os.getcwd(), repo)):
            streams.warn(f"it was applied in {repo}, and not in this folder")
