"""Finds out whose conversation a request continues: the main agent's, or a subagent's.

A request repeats the whole conversation, but only its end is read: the model's last answer, which
identifies the agent, and what the CLI has added since. Memory and work per call are bounded.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from agentrun.gateway.conversation.parts import Call, Format, Part, Result, Text
from agentrun.gateway.protocols.base import Json
from agentrun.plugin import text

#: How many agents are remembered, and how many answers of each: a CLI may go back to one.
MAX_AGENTS, _ANSWERS = 128, 3
MAX_CALLS = 128
#: How much of an answer's text identifies it.
_TEXT_START = 500


@dataclass(eq=False)
class MadeCall:
    """A tool call of the model."""

    call: Call
    agent: "Agent"
    #: Its id in the transcript.
    id: str
    has_result: bool = False


@dataclass(eq=False)
class Answer:
    agent: "Agent"
    step: int
    text: str = ""
    calls: list[MadeCall] = field(default_factory=list)

    def add_text(self, said: str) -> None:
        self.text = _start_of(self.text + said)


@dataclass(eq=False)
class Agent:
    #: None for the main agent.
    id: str | None
    #: What it was asked to do.
    task: str = ""
    started_by: MadeCall | None = None
    answers: deque[Answer] = field(default_factory=lambda: deque(maxlen=_ANSWERS))
    #: The step that its last request followed, and digests of the texts that were added since.
    after: int | None = None
    seen: frozenset[int] = frozenset()
    is_new: bool = True
    has_finished: bool = False
    last_call_failed: bool = False


class Tail:
    """The end of a request: the model's last answer, and what follows it."""

    def __init__(self, format: Format, body: Json) -> None:
        self._format, self._body = format, body
        self.texts: list[Text] = []
        self.results: list[Result] = []
        self.calls: list[Call] = []
        self._earlier = newest_first = format.newest_first(body)
        said, in_answer = "", False
        for part in newest_first:
            if isinstance(part, Call):
                self.calls.append(part)
                in_answer = True
            elif isinstance(part, Result):
                self.results.append(part)
                if in_answer:
                    break
            elif part.role in ("assistant", "reasoning"):
                said = part.text + said if part.role == "assistant" else said
                in_answer = True
            elif in_answer:
                break
            else:
                self.texts.append(part)
        # The result that ended the loop is an earlier answer's, unless `extend` finds otherwise.
        self._last = self.results.pop() if in_answer and isinstance(part, Result) else None
        self.said = _start_of(said)
        for parts in (self.texts, self.results, self.calls):
            parts.reverse()
        self.digests = frozenset(hash(each.text) for each in self.texts)

    def is_opened_by(self, task: str) -> bool:
        """Whether the task is among the request's first messages."""
        return mentions(self._format.opening(self._body), task)

    def extend(self, calls: int) -> None:
        """Read back to this number of calls. Some CLIs put each result right after its call."""
        part: Part | None = self._last
        while part and len(self.calls) < calls:
            if isinstance(part, Call):
                self.calls.insert(0, part)
            elif isinstance(part, Result):
                self.results.insert(0, part)
            part = next(self._earlier, None)

    def continues(self, answer: Answer) -> int:
        """How well the request fits as what follows this answer. 0 is not at all.

        Ids alone do not tell: some models give none or repeat them, and some CLIs change them.
        """
        ids = {call.id for call in self.calls} | {result.id for result in self.results}
        fit = 2 * bool(self.said and self.said == answer.text)
        for made in answer.calls:
            same_tool = [call for call in self.calls if call.name == made.call.name]
            fit += 4 * (made.call.id in ids) if made.call.id else bool(same_tool)
            with suppress(RecursionError):
                fit += 2 * any(call.input == made.call.input for call in same_tool)
        return fit

    def pairs(self, answer: Answer) -> Iterator[tuple[MadeCall, Result]]:
        """Yield each call of the answer that gets its first result here, with that result."""
        if self.calls:
            self.extend(len(answer.calls))
        repeated = dict(zip(answer.calls, self.calls, strict=False))
        for result in self.results:
            waiting = [made for made in answer.calls if not made.has_result]
            by_id = (made for made in waiting if result.id and made.call.id == result.id)
            by_place = (m for m in waiting if m in repeated and repeated[m].id == result.id != "")
            by_name = (m for m in waiting if m.call.name == result.name and not m.call.id)
            if made := next(by_id, None) or next(by_place, None) or next(by_name, None):
                made.has_result = True
                yield made, result


def mentions(parts: Iterable[Part], task: str) -> bool:
    said = (each.text for each in parts if isinstance(each, Text) and each.role == "context")
    return bool(task) and any(task in each for each in said)


def task_of(call: Call) -> str:
    """What a call that starts a subagent asks of it."""
    given = (text(call.input, key) for key in ("prompt", "message", "task", "description"))
    return next(filter(None, given), "").strip()


def _start_of(said: str) -> str:
    """The start of a text without white space, which CLIs change when they join its parts."""
    return "".join(said[: 4 * _TEXT_START].split())[:_TEXT_START]
