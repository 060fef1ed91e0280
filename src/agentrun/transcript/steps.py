"""Joins a transcript's entries into steps: each answer with its tools, results and subagents."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentrun.transcript import entries
from agentrun.transcript.entries import End, Entry, Header, ModelCall

#: A subagent that is nested deeper is listed beside its parent.
MAX_DEPTH = 8

Kind = Literal["prompt", "system", "context", "answer", "side", "note"]


@dataclass(kw_only=True)
class ToolUse:
    id: str
    name: str
    input: Any
    summary: str
    started: str
    #: None if no result came.
    ended: str | None = None
    output: str | None = None
    error: bool | None = None
    denied: bool = False


@dataclass(kw_only=True)
class Subagent:
    id: str
    #: The id of the call that started it, among the tools of the same step.
    tool: str | None
    kind: str
    description: str
    started: str
    ended: str | None = None
    status: str | None = None
    steps: "list[Step]" = field(default_factory=list)


@dataclass(kw_only=True)
class Step:
    kind: Kind
    time: str
    text: str = ""
    reasoning: str = ""
    images: tuple[str, ...] = ()
    tools: list[ToolUse] = field(default_factory=list)
    subagents: list[Subagent] = field(default_factory=list)
    call: ModelCall | None = None


@dataclass(kw_only=True)
class Transcript:
    header: Header
    #: Those of the main agent. A subagent's are in the step that started it.
    steps: list[Step]
    #: None if the run is still going, or was killed.
    end: End | None = None


def join(source: Iterable[Entry]) -> Transcript:
    """The first entry must be the header."""
    rest = iter(source)
    if not isinstance(header := next(rest, None), Header):
        raise ValueError("a transcript starts with its header")
    joiner = _Joiner(Transcript(header=header, steps=[]))
    for entry in rest:
        joiner.add(entry)
    return joiner.transcript


def walk(steps: Sequence[Step], depth: int = 0) -> Iterator[tuple[int, Step]]:
    """Yield each step with its depth, followed by the steps of its subagents."""
    for step in steps:
        yield depth, step
        for subagent in step.subagents:
            yield from walk(subagent.steps, depth + 1)


class _Joiner:
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._answers: dict[tuple[str | None, int], Step] = {}
        self._tools: dict[tuple[str | None, str | None], tuple[Step, ToolUse]] = {}
        #: Each subagent, with its depth and the step that lists it.
        self._subagents: dict[str | None, tuple[Subagent, int, Step]] = {}

    def add(self, entry: Entry) -> None:
        match entry:
            case entries.Message():
                self._add_message(entry)
            case entries.ToolCall(id=id, name=name, input=input, summary=summary):
                step = self._answer(entry.agent, entry.step, entry.time)
                use = ToolUse(id=id, name=name, input=input, summary=summary, started=entry.time)
                step.tools.append(use)
                self._tools[entry.agent, id] = step, use
            case entries.ToolResult() if found := self._tools.get((entry.agent, entry.id)):
                use = found[1]
                use.ended, use.denied = use.ended or entry.time, use.denied or entry.denied
                use.output = entry.output if use.output is None else use.output
                use.error = use.error if entry.error is None else entry.error
            case ModelCall():
                step = self._answer(entry.agent, entry.step, entry.time)
                step.call, step.kind = entry, "side" if entry.side else "answer"
            case entries.SubagentStart():
                self._add_subagent(entry)
            case entries.SubagentEnd() if entry.id in self._subagents:
                subagent = self._subagents[entry.id][0]
                subagent.ended, subagent.status = entry.time, entry.status
            case entries.Note():
                self.transcript.steps.append(Step(kind="note", time=entry.time, text=entry.text))
            case End():
                self.transcript.end = entry

    def _steps_of(self, agent: str | None) -> list[Step]:
        found = self._subagents.get(agent)
        return found[0].steps if found else self.transcript.steps

    def _answer(self, agent: str | None, number: int, time: str) -> Step:
        if (agent, number) not in self._answers:
            self._answers[agent, number] = step = Step(kind="answer", time=time)
            self._steps_of(agent).append(step)
        return self._answers[agent, number]

    def _add_message(self, message: entries.Message) -> None:
        role, time, text = message.role, message.time, message.text
        if role == "assistant":
            step = self._answer(message.agent, message.step or 0, time)
            step.text = f"{step.text}\n\n{text}" if step.text else text
        elif role == "reasoning":
            step = self._answer(message.agent, message.step or 0, time)
            step.reasoning = f"{step.reasoning}\n\n{text}" if step.reasoning else text
        else:
            step = Step(kind=role, time=time, text=text, images=message.images)
            self._steps_of(message.agent).append(step)

    def _add_subagent(self, start: entries.SubagentStart) -> None:
        parent, tool = self._subagents.get(start.agent), start.tool
        depth, steps = parent[1] + 1 if parent else 1, self._steps_of(start.agent)
        if parent and depth > MAX_DEPTH:
            depth, step, tool = MAX_DEPTH, parent[2], None
        elif found := self._tools.get((start.agent, tool)):
            step = found[0]
        else:
            if not steps or steps[-1].kind != "answer":
                steps.append(Step(kind="answer", time=start.time))
            step, tool = steps[-1], None
        subagent = Subagent(
            id=start.id,
            tool=tool,
            kind=start.kind,
            description=start.description,
            started=start.time,
        )
        step.subagents.append(subagent)
        self._subagents[start.id] = subagent, depth, step
