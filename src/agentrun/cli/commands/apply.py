"""`agentrun apply`: creates a branch from a delegation's result, and prints only its name."""

import os
import shlex
from collections.abc import Sequence

from agentrun.delegation.apply import apply
from agentrun.delegation.storage import records
from agentrun.options.parser import Parser
from agentrun.views import streams


def parser() -> Parser:
    parser = Parser(
        prog="agentrun apply",
        description="Create a branch at a delegation's commit, and print its name.\n"
        "Your HEAD, index and files stay as they are.",
        epilog='example:\n  git merge "$(agentrun apply 3f2a)"',
    )
    parser.add_argument("id", metavar="ID", help="the delegation's id, or a unique prefix")
    parser.add_argument("--branch", metavar="NAME", help="default: agentrun/ID")
    parser.add_argument("--repo", metavar="DIR", help="apply it to this clone instead")
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    branch = apply(records.find(flags.id, os.environ), os.environ, flags.branch, flags.repo)
    streams.write(streams.STDOUT, os.fsencode(branch) + b"\n")
    if os.isatty(streams.STDOUT):
        streams.warn(f"created the branch; merge it with `git merge {shlex.quote(branch)}`")
    return 0
