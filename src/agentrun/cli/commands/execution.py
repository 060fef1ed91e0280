"""`agentrun execution`: watches and controls one Execution of a Work."""

import codecs
import itertools
import os
from collections.abc import Iterable, Sequence

from agentrun._base.sanitize import printable
from agentrun.cli.views import work as output
from agentrun.events import json_line
from agentrun.options.parser import Parser
from agentrun.options.words import split_args
from agentrun.views import streams
from agentrun.work import Ledger
from agentrun.work.ledger import CANCEL_TIMEOUT_S


def parser() -> Parser:
    top = Parser(
        prog="agentrun execution",
        description="Watch and control one Execution of a Work.",
        epilog="A unique prefix of an id is enough.",
    )
    actions = output.Actions(top, "execution", "EXECUTION")
    actions.add("observe", "show its current state")
    wait = actions.add("wait", "wait while it is active; exit 0 only if it succeeded")
    wait.add_argument("--timeout", type=seconds, metavar="SECONDS", help="give up, and exit 1")
    logs = actions.add("logs", "print what each of its dispatches wrote")
    logs.add_argument("-f", "--follow", action="store_true", help="keep printing until it ends")
    cancel = actions.add("cancel", "stop it, and wait until it has stopped")
    cancel.add_argument(
        "--timeout",
        type=seconds,
        default=CANCEL_TIMEOUT_S,
        metavar="SECONDS",
        help=f"stop waiting, and exit 1; it is still asked to stop (default: {CANCEL_TIMEOUT_S:g})",
    )
    resume = actions.add("resume", "continue it, detached, and print its id")
    resume.usage = "%(prog)s EXECUTION [--key KEY] [--json] [-- provider args]"
    resume.add_argument("--key", help="repeating a request with the same key starts nothing new")
    for name, help in (("approve", "answer it with yes"), ("reject", "answer it with no")):
        decide = actions.add(name, help)
        decide.add_argument("--note", default="", metavar="TEXT", help="stored by its provider")
    actions.add("abandon", "close an unknown Execution as cancelled")
    return top


def seconds(text: str) -> float:
    if not 0 <= (value := float(text)) < float("inf"):
        raise ValueError(text)
    return value


def main(argv: Sequence[str]) -> int:
    if len(argv) == 2 and argv[0] == "_run":
        from agentrun.work.detached import serve

        return serve(argv[1])
    own, provider_args = split_args(argv) if argv and argv[0] == "resume" else (argv, [])
    args = parser().parse(own)
    with Ledger() as ledger:
        match args.action:
            case "logs":
                _print_logs(ledger.logs(args.execution, follow=args.follow), args.json)
                return 0
            case "resume":
                execution = ledger.resume(args.execution, provider_args, key=args.key)
                return output.print_dispatch(args, execution)
            case "wait" | "cancel":
                act = ledger.wait if args.action == "wait" else ledger.cancel
                execution = act(args.execution, timeout=args.timeout)
            case "approve" | "reject":
                decide = ledger.approve if args.action == "approve" else ledger.reject
                execution = decide(args.execution, args.note)
            case "abandon":
                execution = ledger.abandon(args.execution)
            case _:
                execution = ledger.observe(args.execution)
        output.print_result(args, execution, output.execution_text(execution))
    if args.action == "wait":
        return int(execution.projection.outcome != "succeeded")
    return int(args.action == "cancel" and execution.projection.outcome is None)


def _print_logs(chunks: Iterable[tuple[int, bytes]], as_json: bool) -> None:
    """Print the logs. On a terminal, control characters are escaped."""
    if not (as_json or os.isatty(streams.STDOUT)):
        for _, chunk in chunks:
            streams.write(streams.STDOUT, chunk)
        return
    for number, group in itertools.groupby(chunks, lambda pair: pair[0]):
        for text in codecs.iterdecode((chunk for _, chunk in group), "utf-8", "replace"):
            line = json_line({"dispatch": number, "text": text}) + "\n"
            streams.write(streams.STDOUT, (line if as_json else printable(text)).encode())
