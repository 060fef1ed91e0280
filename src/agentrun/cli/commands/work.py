"""`agentrun work`: manages Works. A Work is an objective and the record of all work on it."""

import argparse
from collections.abc import Sequence

from agentrun.cli.views import work as output
from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.options.parser import Parser
from agentrun.options.words import split_args
from agentrun.plugin.refs import REF_TYPES, Ref
from agentrun.views.streams import print_line, print_lines, warn
from agentrun.work import Ledger
from agentrun.work.ledger import LIST_LIMIT

_REF_TYPES = {name.removesuffix("Ref").lower(): name for name in REF_TYPES}


def parser() -> Parser:
    top = Parser(
        prog="agentrun work",
        description="Keep one record of an objective, across agents, people, CI and workflows.",
        epilog="A unique prefix of an id is enough.",
    )
    actions = output.Actions(top, "work", "WORK")

    create = actions.add("create", "open a Work and print its id", takes_id=False)
    create.add_argument("objective", metavar="OBJECTIVE")
    create.add_argument("--key", help="the same key gives the same Work")

    listing = actions.add("list", "list the newest Works, oldest first", takes_id=False)
    listing.add_argument("--state", choices=("open", "completed"))
    size = listing.add_mutually_exclusive_group()
    size.add_argument(
        "--limit", type=int, default=LIST_LIMIT, metavar="N", help=f"default: {LIST_LIMIT}"
    )
    size.add_argument("--all", action="store_true", help="no limit")

    actions.add("show", "show a Work's timeline and Executions")
    questions = actions.add(
        "questions", "list the questions that wait for a person", takes_id=False
    )
    questions.add_argument(
        "work", nargs="?", metavar="WORK", help="only this Work's, and its decided ones too"
    )
    events = actions.add("events", "print a Work's events, one JSON object a line")
    events.add_argument("--after", type=int, default=0, metavar="SEQ", help="only later events")
    actions.add("complete", "close a Work; it never closes by itself")
    actions.add("reopen", "open a completed Work again")

    attach = actions.add("attach", "link a Work to something in another system")
    attach.add_argument("type", metavar="TYPE", help=", ".join(_REF_TYPES))
    attach.add_argument("native_id", metavar="NATIVE_ID", help="its id in that system")
    attach.add_argument("--provider", default="host", help="the system that owns it")
    attach.add_argument("--uri")
    attach.add_argument("--meta", action="append", default=[], metavar="K=V", help="(repeats)")
    attach.add_argument("--execution", metavar="ID", help="attach it to this Execution")

    start = actions.add("start", "start a detached Execution and print its id")
    start.usage = "%(prog)s WORK PROVIDER [--key KEY [--rerun]] [--json] [-- provider args]"
    start.add_argument("provider", metavar="PROVIDER", help="see `agentrun providers`")
    start.add_argument("misplaced", nargs="*", help=argparse.SUPPRESS)
    start.add_argument("--key", help="repeating a request with the same key starts nothing new")
    start.add_argument(
        "--rerun", action="store_true", help="run it again if it is unknown or was cancelled"
    )
    return top


def main(argv: Sequence[str]) -> int:
    own, provider_args = split_args(argv) if argv and argv[0] == "start" else (argv, [])
    args = parser().parse(own)
    if args.action == "start" and args.misplaced:
        raise Rejected(f"unexpected argument for {args.provider}; give a provider's args after --")
    with Ledger() as ledger:
        match args.action:
            case "create":
                work = ledger.create(args.objective, key=args.key)
                output.print_result(args, work, work.id)
            case "list":
                _list(ledger, args)
            case "show":
                work = ledger.show(args.work)
                if args.json:
                    print_line(json_line(work.to_dict()))
                else:
                    events = ledger.events(work.id, observe=False)
                    print_line(output.timeline(work, events, ledger.questions(work.id)))
            case "questions":
                questions = ledger.questions(args.work)
                if args.json:
                    print_line(json_line([question.to_dict() for question in questions]))
                else:
                    print_lines(map(output.question_text, questions))
            case "events":
                events = ledger.events(args.work, after=args.after)
                print_lines(json_line(event.to_dict()) for event in events)
            case "complete" | "reopen":
                _set_state(ledger, args)
            case "attach":
                ledger.attach(args.work, _ref(args), execution_id=args.execution)
                if args.json:
                    print_line(json_line(ledger.show(args.work).to_dict()))
            case "start":
                execution = ledger.start(
                    args.work, args.provider, provider_args, key=args.key, rerun=args.rerun
                )
                return output.print_dispatch(args, execution)
    return 0


def _list(ledger: Ledger, args: argparse.Namespace) -> None:
    limit = None if args.all else args.limit
    works = ledger.works(state=args.state, limit=limit + 1 if limit and limit > 0 else limit)
    if limit and len(works) > limit:
        del works[0]
        warn(f"these are the newest {limit}; --all lists the rest")
    if args.json:
        print_line(json_line([work.to_dict() for work in works]))
    else:
        print_lines(map(output.summary, works))


def _set_state(ledger: Ledger, args: argparse.Namespace) -> None:
    work = (ledger.complete if args.action == "complete" else ledger.reopen)(args.work)
    output.print_result(args, work, output.summary(work))
    for execution in work.executions:
        if work.state == "completed" and execution.projection.phase == "active":
            warn(f"Execution {execution.id} is still active")


def _ref(args: argparse.Namespace) -> Ref:
    metadata = {}
    for pair in args.meta:
        name, equals, value = pair.partition("=")
        if not equals or name in metadata:
            raise Rejected(f"--meta {name[:40]!r} has no value, or has two; give it once, as K=V")
        metadata[name] = value
    kind = _REF_TYPES.get(args.type.lower().removesuffix("ref"), args.type)
    return Ref(kind, args.provider, args.native_id, args.uri, metadata)
