"""The provider's args, for a start and for a resume."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentrun.plugin.provider import Parser, Rejected, parse_json


def opening(args: Sequence[str], cwd: str) -> tuple[str, Any]:
    """The graph's name and its input."""
    parser = Parser(prog="agentrun work start WORK langgraph --")
    parser.add_argument("graph", metavar="GRAPH", help="FILE.py:NAME or MODULE:NAME")
    parser.add_argument("--input", default="{}", metavar="JSON", help="the graph's input")
    parsed = parser.parse(args)
    place, _, name = parsed.graph.rpartition(":")
    is_file = place.endswith(".py")
    if not (name.isidentifier() and (is_file or all(map(str.isidentifier, place.split("."))))):
        parser.error(f"{parsed.graph[:80]!r} names no graph: write FILE.py:NAME or MODULE:NAME")
    if is_file and not os.path.isfile(os.path.join(cwd, place)):
        raise Rejected(f"the graph's file {place} does not exist; check the path")
    return parsed.graph, _json(parsed.input, "--input")


@dataclass(frozen=True)
class Answer:
    #: None if the resume gives no answer.
    value: Any
    interrupt: str | None

    def to(self, waiting: Sequence[str]) -> dict[str, Any] | None:
        """Map the answer to its interrupt's id. None continues from the last checkpoint."""
        if not waiting:
            if self.value is not None:
                raise Rejected("the graph asks for nothing; resume it without an answer")
            return None
        if self.value is None:
            raise Rejected("the graph waits for an answer; give it after --, or as --value JSON")
        chosen = self.interrupt or (waiting[0] if len(waiting) == 1 else None)
        if chosen is None or chosen not in waiting:
            raise Rejected(f"the graph waits at {', '.join(waiting)}; name one with --interrupt")
        return {chosen: self.value}


def answer(args: Sequence[str]) -> Answer:
    parser = Parser(prog="agentrun execution resume EXECUTION --")
    given = parser.add_mutually_exclusive_group()
    given.add_argument("text", nargs="?", metavar="TEXT", help="what `interrupt()` returns")
    given.add_argument("--value", metavar="JSON", help="the same, as JSON")
    parser.add_argument("--interrupt", metavar="ID", help="the one to answer, where several wait")
    parsed = parser.parse(args)
    value = parsed.text if parsed.value is None else _json(parsed.value, "--value")
    return Answer(value, parsed.interrupt)


def _json(text: str, flag: str) -> Any:
    if (value := parse_json(text, flag)) is None:
        raise Rejected(f"{flag} is null, which LangGraph treats as no value; give another value")
    return value
