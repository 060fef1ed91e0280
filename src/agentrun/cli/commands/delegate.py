"""`agentrun delegate`. The last line on stdout is the receipt, or else one `end` event."""

import os
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace

from agentrun._base.sanitize import one_line
from agentrun.cli.commands.run import StreamCommand
from agentrun.delegation.candidate import load_candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import caller_context, plan
from agentrun.delegation.project.terms import describe_project
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.request import new_request, resolve_terms
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.runner.inputs.prompt import add_prompt_options, read_prompt
from agentrun.runner.outcome import exit_code
from agentrun.tracking.delegations import check_ledger_options, run_and_record
from agentrun.views import streams
from agentrun.views.printer import Printer
from agentrun.views.receipts import DelegationLines, print_summary, proof_sentence

_EXAMPLES = """\
The setup, checks and scope also come from .agentrun.toml in the base commit; see `agentrun init`.

examples:
  agentrun delegate --agent claude --agent codex --scope src/ --check "make test" \\
      --repair 2 --prompt "Fix the failing test"
  agentrun delegate --agent codex --setup "npm ci" --setup-allow-host @npm --copy .env \\
      --check "npm test" --prompt-file task.md

exit codes:
  0 pass or unchanged, 1 failed, 2 rejected, 5 no agent or no change, 128+N interrupted
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun delegate",
        usage="%(prog)s [--agent AGENT] [options] [-- runtime args]",
        description="Give a task to agents in turn. Get a commit that passed your checks, or a\n"
        "receipt that says why not. Your checkout is not touched.",
        epilog=_EXAMPLES,
    )
    add_prompt_options(parser)
    add_flags(parser, "delegate")
    parser.add_argument(
        "--dry-run", action="store_true", help="validate everything, and give no agent the task"
    )
    return parser


def main(argv: Sequence[str]) -> int:
    return _Delegation(argv).main()


class ReceiptCommand(StreamCommand):
    """The base of commands that end with a receipt."""

    _receipt: Receipt | None = None

    def main(self) -> int:
        code = super().main()
        output_failed = self._printer and self._printer.error
        if self._receipt and self._format != "jsonl" and not output_failed:
            print_summary(self._receipt, colour=self._format == "rich", before="\n")
        return code

    def _start(self, task: Task, context: DelegationContext) -> DelegationContext:
        """Start printing, and return the context to run in."""
        self._signals.started = True
        self._printer = Printer(self._format, DelegationLines())
        context = replace(context, output=self._printer.output, cancel=self._signals.cancel)
        if self._format != "jsonl":
            return replace(context, on_progress=context.emit)
        for warning in task.warnings:
            streams.warn(warning)
        return context

    def _finish(self, receipt: Receipt, context: DelegationContext) -> int:
        self._receipt = receipt
        context.emit(receipt)
        if self._format == "jsonl" and receipt.proof in ("weakened", "tests-changed"):
            streams.warn(proof_sentence(receipt))
        if receipt.status == "interrupted":
            unread = signal.SIGPIPE if context.output.events.abandoned else None
            return exit_code("interrupted", context.cancel.signal or unread)
        return receipt.exit_code


class _Delegation(ReceiptCommand):
    def _run(self, cleanup: ExitStack) -> int:
        flags = parser().parse(self._words)
        cleanup.enter_context(redirect_stdout(sys.stderr))  # keep plugins' prints off stdout
        given = read_flags(flags, "delegate", self._args)
        settings = load_settings(given.config)
        terms, options = resolve_terms(given, settings), settings.resolve("delegate", given)
        check_ledger_options(given)
        self._format = options.format or self._format
        prompt = read_prompt(flags, options.timeout)
        request, context = new_request(
            prompt, terms, settings, os.getcwd(), from_file=not flags.prompt, given=given
        )
        context = replace(context, cancel=self._signals.cancel)
        task = plan(request, context)
        if flags.dry_run:
            streams.write(streams.STDOUT, _described(request, task, context).encode())
            return 0
        context = self._start(task, context)
        return self._finish(run_and_record(request, task, context, given), context)


def _described(request: DelegationRequest, task: Task, context: DelegationContext) -> str:
    redactor, setup = caller_context(task, context).redactor, context.setup_redactor(task)
    lines = [f"repo: {task.repo}", f"base: {task.base}", f"scope: {shlex.join(task.scope) or '*'}"]
    lines.append(f"project file: {describe_project(request, context.environ)}")
    lines += [f"check dir: {task.check_dir}"] if task.check_dir else []
    lines += (f"setup: {command}" for command in task.setup)
    lines += [f"setup key: {shlex.join(task.setup_key)}"] if task.setup_key else []
    lines += (f"check: {command}" for command in task.check)
    lines += (f"hidden check: {command}" for command in task.hidden_check)
    for name in task.agents:
        try:
            load_candidate(name, task, context).require_available(context)
            lines.append(f"agent {name}: available")
        except Rejected as error:
            lines.append(f"agent {name}: unavailable: {error}")
    lines += (f"warning: {warning}" for warning in task.warnings)
    return "".join(f"{one_line(setup.text(redactor.text(line)))}\n" for line in lines)
