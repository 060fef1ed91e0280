"""Records a run from its two sources: the gateway, and the CLI's own stream.

The gateway sees every message and each tool's whole input and output, so the stream then adds only
what the model is not told: whether a tool failed, and when it ended. While no call has passed the
gateway, everything is taken from the stream.
"""

import itertools
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from agentrun import events
from agentrun.transcript import entries
from agentrun.transcript.entries import Entry, Message, ToolCall, ToolResult
from agentrun.transcript.stream import StreamSteps
from agentrun.transcript.tools import command_failed, command_key, output_text, split_reminders

#: How many of the latest tool calls can still get a result.
_REMEMBERED = 200


@dataclass
class _Call:
    agent: str | None
    id: str
    name: str
    step: int = 0
    command: str = ""
    #: The result from the stream, which is written when the gateway has seen the output.
    reported: ToolResult | None = None
    has_output: bool = False
    error: bool | None = None


class Recorder:
    """Safe on any thread. With the default `write` it only tells the subagents apart."""

    def __init__(self, write: Callable[[Entry], None] = lambda _: None, prompt: str = "") -> None:
        self.write = write
        #: The run's prompt, which the caller has recorded.
        self.prompt = prompt.strip()
        self.sees_model_calls = False
        self.next_step = itertools.count(1).__next__
        self._mutex = threading.RLock()
        self._calls: deque[_Call] = deque()
        #: The status of each subagent. None while it is at work.
        self._subagents: dict[str, str | None] = {}
        #: The `command_key` of each tool that the stream has started and not ended.
        self._commands: dict[str, str] = {}
        self._stream = StreamSteps(write, self.next_step)

    # From the gateway

    def add_call(self, call: ToolCall) -> None:
        command = command_key(call.name, call.input)
        with self._mutex:
            # A CLI may replace the conversation with a summary before the model has seen a result.
            for earlier in reversed(self._calls):
                if earlier.reported and earlier.agent == call.agent and earlier.step < call.step:
                    self._write_reported(earlier)
            self.write(call)
            self._calls.appendleft(_Call(call.agent, call.id, call.name, call.step, command))
            if len(self._calls) > _REMEMBERED:
                self._write_reported(self._calls.pop())

    def add_output(self, agent: str | None, id: str, content: object, error: bool | None) -> bool:
        """Record the result that the model is given. Returns whether the tool failed."""
        with self._mutex:
            call = next((x for x in self._calls if (x.agent, x.id) == (agent, id)), None)
            call = call or _Call(agent, id, "")
            output, reminders = split_reminders(output_text(content) or "")
            result = call.reported or ToolResult(agent=agent, id=id)
            known = (result.error, error or None, command_failed(call.name, output), error)
            call.error = next((each for each in known if each is not None), call.error)
            call.has_output, call.reported = True, None
            self.write(replace(result, output=output, error=call.error))
            if reminders:
                self.write(Message(agent=agent, role="context", text=reminders))
            return bool(call.error)

    def start_subagent(
        self, agent: str | None, tool: str | None, *, kind: str, description: str
    ) -> str:
        """Return its id: that of the call that started it, unless another subagent has that."""
        with self._mutex:
            id = tool or "subagent"
            if not tool or id in self._subagents:
                id = f"{id}-{len(self._subagents) + 1}"
            self._subagents[id] = None
            start = entries.SubagentStart(agent=agent, id=id, tool=tool, kind=kind)
            self.write(replace(start, description=description))
            return id

    def end_subagent(self, id: str, status: str) -> None:
        with self._mutex:
            if self._subagents[id] is None or status == "failed":
                self._subagents[id] = status
                self.write(entries.SubagentEnd(id=id, status=status))

    # From the CLI's stream

    def add_event(self, event: events.Event, content: object = None) -> None:
        """`content` is the whole input of a tool that starts, or the output of one that ends."""
        with self._mutex:
            if not self.sees_model_calls:
                self._stream.add(event, content)
            elif isinstance(event, events.ToolStart):
                self._commands[event.id] = command_key(event.name, content)
            elif isinstance(event, events.Tool):
                self._add_reported(event, content)
            elif isinstance(event, events.SubagentEnd):
                same = (id for id in reversed(self._subagents) if _is_same_id(event.id, id))
                if id := next(same, None):
                    self.end_subagent(id, event.status)

    def _add_reported(self, tool: events.Tool, content: object) -> None:
        command = self._commands.pop(tool.id, "")
        if not (call := next((x for x in self._calls if _is_same_id(tool.id, x.id)), None)):
            self._add_by_command(tool, command)
            return
        result = ToolResult(agent=call.agent, id=call.id, error=tool.error, denied=tool.denied)
        if not call.has_output:
            if content is not None or tool.error is not None:  # else it was interrupted
                call.reported = replace(result, output=output_text(content))
        elif tool.denied or tool.error not in (None, call.error):
            self.write(result)

    def _add_by_command(self, tool: events.Tool, command: str) -> None:
        """For a CLI with ids of its own. An exit code in the output overrides this guess."""
        same = (x for x in self._calls if command and (x.agent, x.command) == (None, command))
        if (call := next(same, None)) and call.error is None and tool.error is not None:
            call.error = tool.error
            if call.has_output:
                self.write(ToolResult(id=call.id, error=tool.error))

    def finish(self) -> None:
        """Record what the end of the run has kept from reaching the gateway."""
        with self._mutex:
            while self._calls:
                self._write_reported(self._calls.pop())
            for id in reversed(self._subagents):
                self.end_subagent(id, "interrupted")

    def _write_reported(self, call: _Call) -> None:
        if call.reported:
            self.write(call.reported)
            call.error, call.reported = call.reported.error, None


def _is_same_id(reported: str, id: str) -> bool:
    """Whether a CLI's id for a tool call is the model's, to which it may add a part of its own."""
    return (
        reported == id or reported.endswith((f":{id}", f"__{id}")) or reported.startswith(f"{id}|")
    )
