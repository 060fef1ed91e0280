"""The subcommand parsers and text output that `work` and `execution` share."""

import argparse
from collections.abc import Sequence
from datetime import datetime
from urllib.parse import unquote

from agentrun._base.sanitize import one_line, printable, shortened
from agentrun.events import json_line
from agentrun.options.parser import Parser
from agentrun.views import streams
from agentrun.views.events import aligned
from agentrun.work import (
    AskedQuestion,
    Attachment,
    Dispatch,
    Execution,
    Work,
    WorkEvent,
    WorkSummary,
)

_SUMMARY_WIDTH = 100
_WORK_EVENTS = {"WorkCreated": "created", "WorkCompleted": "completed", "WorkReopened": "reopened"}
_REQUESTS = {"start": "start", "resume": "resume", "rerun": "run again"}


class Actions:
    """A command's actions. Each takes --json, and most take one id."""

    def __init__(self, parser: Parser, dest: str, metavar: str) -> None:
        self._parsers = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
        self._dest, self._metavar = dest, metavar

    def add(self, name: str, help: str, *, takes_id: bool = True) -> argparse.ArgumentParser:
        action = self._parsers.add_parser(name, help=help, description=help)
        action.add_argument("--json", action="store_true", help="print JSON")
        if takes_id:
            action.add_argument(self._dest, metavar=self._metavar)
        return action


def print_result(args: argparse.Namespace, subject: Work | Execution, text: str) -> None:
    streams.print_line(json_line(subject.to_dict()) if args.json else text)


def print_dispatch(args: argparse.Namespace, execution: Execution) -> int:
    """Print the id of a start or a resume. The exit code is 1 if its runner never started."""
    print_result(args, execution, execution.id)
    if execution.latest.started or execution.projection.phase == "active":
        return 0
    streams.warn(f"{_state(execution.latest)}; see `agentrun execution logs {execution.id}`")
    return 1


def summary(work: WorkSummary) -> str:
    objective = shortened(one_line(work.objective), _SUMMARY_WIDTH)
    return f"{work.id}  {work.state:9}  {_local(work.created)}  {objective}"


def timeline(work: Work, events: Sequence[WorkEvent], questions: Sequence[AskedQuestion]) -> str:
    names = {execution.id: execution.provider for execution in work.executions}
    rows = [
        (
            _local(event.time),
            (event.execution_id or "")[:7],
            one_line(names.get(event.execution_id or "", "work")),
            one_line(text),
        )
        for event in events
        if (text := _describe(event))
    ]
    objective = (f"  {line}" for line in printable(work.objective).strip().split("\n"))
    lines = [f"{work.id}  {work.state}", *objective, *map(_ref, work.attachments)]
    parts = ["\n".join(lines), "\n".join(aligned(rows))]
    for execution in work.executions:
        own = (each for each in questions if each.execution_id == execution.id)
        parts.append("\n".join([execution_text(execution), *map(_exchange, own)]))
    return "\n\n".join(parts)


def question_text(question: AskedQuestion) -> str:
    head = f"{question.execution_id}  {_local(question.asked)}  in {question.work_id}"
    return f"{head}\n{_exchange(question)}"


def _exchange(question: AskedQuestion) -> str:
    """The question and its decision. Further lines are indented, so they cannot imitate one."""
    rows = [("question", question.text)]
    if question.decision:
        by = f"by {question.user or 'a person'}"
        by += f" at {_local(question.decided)}" if question.decided else ""
        rows.append((one_line(question.decision), _with_detail(by, question.note)))
    indent = "\n" + " " * 16
    return "\n".join(
        f"  {name:12}  " + indent.join(printable(text).strip().split("\n")) for name, text in rows
    )


def execution_text(execution: Execution) -> str:
    lines = [f"{execution.id}  {one_line(execution.provider)}  {_state(execution.latest)}"]
    lines += (f"  dispatch {d.number} was {_state(d)}" for d in execution.dispatches[:-1])
    return "\n".join([*lines, *map(_ref, execution.attachments)])


def _describe(event: WorkEvent) -> str | None:
    """Describe an event. Returns None if other events or the list of refs already cover it."""
    data = event.data
    match event.type:
        case "DispatchRequested":
            return _with_detail(_REQUESTS[data["kind"]], data["label"])
        case "Observed" | "Completed" | "Failed" | "Cancelled":
            state = data["projection"]["outcome"] or data["projection"]["phase"]
            return _with_detail(
                state + (" (host)" if event.actor == "host" else ""), data["detail"]
            )
        case "RefAttached" if event.dispatch is None:
            return f"attached {data['ref']['type']} {data['ref']['native_id']}"
    return _WORK_EVENTS.get(event.type)


def _state(dispatch: Dispatch) -> str:
    projection = dispatch.projection
    words = [projection.outcome or projection.phase]
    marks = {"unreachable": projection.freshness != "observed", "resumable": projection.resumable}
    return _with_detail(", ".join([*words, *filter(marks.get, marks)]), dispatch.detail)


def _ref(attachment: Attachment) -> str:
    ref = attachment.ref
    # Show the id only if the file's path does not already end with it.
    uri = ref.uri or ""
    path = printable(unquote(uri, errors="surrogateescape")) if uri.startswith("file:") else ""
    place = uri if path.endswith(ref.native_id) else f"{ref.native_id} {uri}"
    return f"  {ref.type:12}  {one_line(place)}"


def _with_detail(head: str, detail: str) -> str:
    return f"{head}: {detail}" if detail else head


def _local(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M:%S")
