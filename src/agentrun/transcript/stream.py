"""Turns the events of a CLI's stream into entries, for a run whose calls bypass the gateway."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agentrun import events
from agentrun._base.usage import Counts, Totals
from agentrun.transcript import entries
from agentrun.transcript.entries import Entry, Message, ToolCall, ToolResult
from agentrun.transcript.tools import output_text


@dataclass
class _Step:
    number: int
    has_usage: bool = False
    has_result: bool = False


class StreamSteps:
    """What follows a tool's result is the next step."""

    def __init__(self, write: Callable[[Entry], None], next_step: Callable[[], int]) -> None:
        self._write = write
        self._next_step = next_step
        self._steps: dict[str | None, _Step] = {}
        self._total = Totals()

    def add(self, event: events.Event, content: object) -> None:
        match event:
            case events.Text(parent=agent, text=text):
                step = self._step(agent).number
                self._write(Message(agent=agent, step=step, role="assistant", text=text))
            case events.ToolStart(parent=agent, id=id, name=name, summary=summary):
                call = ToolCall(agent=agent, step=self._step(agent).number, id=id, name=name)
                self._write(replace(call, input=content, summary=summary))
            case events.Tool(parent=agent, id=id, error=error, denied=denied):
                if agent in self._steps:
                    self._steps[agent].has_result = True
                result = ToolResult(agent=agent, id=id, error=error, denied=denied)
                self._write(replace(result, output=output_text(content)))
            case events.Usage():
                self._add_usage(event)
            case events.SubagentStart(parent=agent, id=id, kind=kind, description=description):
                start = entries.SubagentStart(agent=agent, id=id, tool=id, kind=kind)
                self._write(replace(start, description=description))
            case events.SubagentEnd(id=id, status=status):
                self._steps.pop(id, None)
                self._write(entries.SubagentEnd(id=id, status=status))

    def _step(self, agent: str | None) -> _Step:
        if not (step := self._steps.get(agent)) or step.has_result:
            step = self._steps[agent] = _Step(self._next_step())
        return step

    def _add_usage(self, event: events.Usage) -> None:
        """Some CLIs report it before a step's tools have run, and others afterwards."""
        agent, model, usage = event.parent, event.model, Counts() + event
        if not (step := self._steps.get(agent)) or step.has_usage:
            step = self._steps[agent] = _Step(self._next_step())
        step.has_usage = True
        self._total = Totals.of([*self._total.by_model.items(), (model, usage)])
        call = entries.ModelCall(agent=agent, step=step.number, model=model, usage=usage)
        self._write(replace(call, total=self._total))
