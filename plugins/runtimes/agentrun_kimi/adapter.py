"""Drives `kimi acp`. It says `end_turn` after a failure too, so success also needs a last word."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from agentrun.plugin import (
    Exit,
    Failure,
    Invocation,
    Json,
    Launch,
    Record,
    SubagentEnded,
    SubagentStarted,
    ToolEnded,
    text,
)
from agentrun_acp import Client, Transcript
from agentrun_kimi import launch

_SUBAGENT_TOOL = "Agent"


class Kimi:
    def plan(self, invocation: Invocation) -> Launch:
        self._transcript = _Transcript()
        # These it takes from its variables and files. Its mode `yolo` still asks; `auto` never.
        by_protocol = replace(invocation, model=None, effort=None, append_system_prompt=None)
        self._client = Client("kimi", by_protocol, mode="auto", transcript=self._transcript)
        return launch.plan(invocation, self._client.opening())

    def translate(self, message: Json) -> Iterable[Record]:
        return self._client.translate(message)

    def conclude(self, exit: Exit) -> Failure | None:
        failure = self._client.conclude(exit)
        if failure or self._transcript.answered:
            return failure
        return Failure("agent", "kimi ended its turn without an answer, and does not say why")


class _Transcript(Transcript):
    """A call's first title is the tool's name. It is `in_progress` while its input still comes."""

    def is_described(self, call: Json) -> bool:
        return "rawInput" in call

    def started(self, id: str, call: Json) -> Iterator[Record]:
        name, input = text(call, "firstTitle"), call.get("rawInput")
        description = text(input, "description") or ""
        yield from super().started(id, {**call, "name": name, "title": description})
        if name == _SUBAGENT_TOOL:
            yield SubagentStarted(id, text(input, "subagent_type") or "coder", description)

    def ended(self, id: str, call: Json, *, denied: bool) -> Iterator[Record]:
        failed = call["status"] == "failed"
        if call["firstTitle"] == _SUBAGENT_TOOL:
            yield SubagentEnded(id, failed)
        yield ToolEnded(id, failed, denied)
