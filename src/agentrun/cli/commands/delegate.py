"""`agentrun delegate`. The last line on stdout is the receipt, or else one `end` event."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from typing import Any

from agentrun._base.sanitize import one_line
from agentrun.api.delegation import LedgerEntry, run_and_record
from agentrun.cli.commands.run import StreamCommand
from agentrun.delegation.candidate import Candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import plan
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.request import NOT_FOR_DELEGATIONS, TERMS, read_order
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected
from agentrun.options.flags import RUN_OPTIONS, add_options, given_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.options.values import OPTIONS
from agentrun.runner.inputs.prompt import add_prompt_options, read_prompt
from agentrun.runner.outcome import exit_code
from agentrun.views import streams
from agentrun.views.printer import Printer
from agentrun.views.receipts import DelegationLines, print_summary

_EXAMPLES = """\
examples:
  agentrun delegate --agent claude --agent codex --scope src/ --check "make test" \\
      --repair 2 --prompt "Fix the failing test"
  agentrun delegate --agent codex --setup "npm ci" --setup-allow-host @npm --copy .env \\
      --check "npm test" --prompt-file task.md

exit codes:
  0 pass or unchanged, 1 failed, 2 rejected, 5 every agent was unavailable, 128+N interrupted
"""


def parser() -> Parser:
    parser = order_parser("agentrun delegate", _EXAMPLES)
    add_options(parser, ["format"])
    ledger = parser.add_argument_group("ledger")
    ledger.add_argument("--work", metavar="ID", help="record the delegation in this Work")
    ledger.add_argument(
        "--key", help="the same key again gives the same receipt, and starts nothing"
    )
    ledger.add_argument("--rerun", action="store_true", help="but start anew if it was interrupted")
    parser.add_argument(
        "--dry-run", action="store_true", help="check all, and give no agent the task"
    )
    return parser


def order_parser(prog: str, epilog: str | None = None) -> Parser:
    """For the flags that say what is to be done."""
    parser = Parser(
        prog=prog,
        usage="%(prog)s --agent AGENT [options] [-- runtime args]",
        description="Give a task to agents in turn. Get a commit that passed your checks, or a\n"
        "receipt that says why not. Your checkout is not touched.",
        epilog=epilog,
    )
    add_prompt_options(parser)
    add_order_options(parser)
    return parser


def add_order_options(parser: Parser) -> None:
    group = parser.add_argument_group("delegation")
    for name, term in TERMS.items():
        shape: dict[str, Any] = {"action": "store_true"}
        if term.metavar:
            shape = {"metavar": term.metavar, "action": "append" if term.repeats else "store"}
        help = term.help + (" (repeats)" if term.repeats else "")
        group.add_argument(term.flag, dest=name, default=None, help=help, **shape)
    add_options(parser, [n for n in RUN_OPTIONS if n not in (*NOT_FOR_DELEGATIONS, "format")])
    for name in NOT_FOR_DELEGATIONS.keys() - {"work"}:  # so that the rejection can name the fix
        parser.add_argument(OPTIONS[name].flag, help=argparse.SUPPRESS)


def order_options(flags: argparse.Namespace, args: Sequence[str]) -> dict[str, Any]:
    given = given_flags(flags) | {name: getattr(flags, name) for name in TERMS}
    return given | {"args": list(args) or None, "work": None}


def main(argv: Sequence[str]) -> int:
    return _Delegation(argv).main()


class _Delegation(StreamCommand):
    _receipt: Receipt | None = None

    def main(self) -> int:
        code = super().main()
        if (
            self._receipt
            and self._format != "jsonl"
            and not (self._printer and self._printer.error)
        ):
            print_summary(self._receipt, colour=self._format == "rich", before="\n")
        return code

    def _run(self, cleanup: ExitStack) -> int:
        flags = parser().parse(self._words)
        cleanup.enter_context(redirect_stdout(sys.stderr))  # a plugin's print is no event
        given = order_options(flags, self._args)
        read_order("?", given, os.getcwd())  # before a wait for stdin
        entry = LedgerEntry(flags.work, flags.key, flags.rerun)
        entry.check()
        request = load_settings(given_flags(flags)).request(given_flags(flags))
        self._format = request.format or self._format
        order, variables = read_order(read_prompt(flags, request.timeout), given, os.getcwd())
        host = DelegationContext(variables=variables, cancel=self._signals.cancel)
        task = plan(order, host)
        if flags.dry_run:
            streams.write(streams.STDOUT, _described(task, host).encode())
            return 0
        return self._see_through(order, task, host, entry)

    def _see_through(
        self, order: DelegationRequest, task: Task, host: DelegationContext, entry: LedgerEntry
    ) -> int:
        self._signals.started = True
        self._printer = Printer(self._format, DelegationLines())
        host = replace(host, output=self._printer.output)
        if self._format == "jsonl":
            for warning in task.warnings:
                streams.warn(warning)
        else:
            host = replace(host, on_progress=host.emit)
        self._receipt = receipt = run_and_record(order, task, host, entry)
        host.emit(receipt)
        if receipt.status == "interrupted":
            unread = signal.SIGPIPE if host.output.events.abandoned else None
            return exit_code("interrupted", host.cancel.signal or unread)
        return receipt.exit_code


def _described(task: Task, host: DelegationContext) -> str:
    lines = [f"repo: {task.repo}", f"base: {task.base}", f"scope: {shlex.join(task.scope) or '*'}"]
    for name in task.agents:
        try:
            Candidate(name, task, host).require_available(host)
            lines.append(f"agent {name}: available")
        except Rejected as error:
            lines.append(f"agent {name}: unavailable: {error}")
    lines += (f"warning: {warning}" for warning in task.warnings)
    return "".join(f"{one_line(line)}\n" for line in lines)
