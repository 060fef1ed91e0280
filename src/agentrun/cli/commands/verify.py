"""`agentrun verify`. It prints, and exits, as `agentrun delegate` does."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout

from agentrun.cli.commands.delegate import ReceiptCommand
from agentrun.delegation.storage.terms import is_term
from agentrun.delegation.verify.plan import plan_verification
from agentrun.delegation.verify.run import run_verification
from agentrun.errors import Rejected
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser

_EXAMPLES = """\
A commit is checked as .agentrun.toml of --base says, and a delegation with the options that it had,
unless you give others.

examples:
  agentrun verify my-branch --base main --check "make test" --require-proof
  agentrun verify 3f2a --check pytest

exit codes:
  0 pass or unchanged, 1 failed, 2 rejected, 5 there is no change, 128+N interrupted
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun verify",
        usage="%(prog)s REF --base REF [options]\n       %(prog)s ID [--attempt N] [options]",
        description="Give the verdict and the proof of any commit, or check a delegation's saved\n"
        "attempt again. No agent runs, and your checkout is not touched.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("name", metavar="REF|ID", help="with --base a commit, or else a delegation")
    parser.add_argument(
        "--attempt", metavar="N", type=int, help="of a delegation (default: the last with a change)"
    )
    add_flags(parser, "delegate", lambda option: is_term(option) or option.name == "format")
    return parser


def main(argv: Sequence[str]) -> int:
    return _Verification(argv).main()


class _Verification(ReceiptCommand):
    def _run(self, cleanup: ExitStack) -> int:
        flags = parser().parse(self._words)
        if self._args:
            raise Rejected("verify runs no agent, so it takes nothing after --")
        cleanup.enter_context(redirect_stdout(sys.stderr))  # keep plugins' prints off stdout
        given = read_flags(flags, "delegate")
        found, context = plan_verification(flags.name, given.replace(format=None), flags.attempt)
        self._format = context.settings.resolve("delegate", given).format or self._format
        context = self._start(found.task, context)
        return self._finish(run_verification(found, context), context)
