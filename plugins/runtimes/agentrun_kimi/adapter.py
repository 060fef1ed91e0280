"""Drives `kimi acp`. It reports `end_turn` after a failure too, so success also needs an answer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, text
from agentrun_acp import Client, Transcript
from agentrun_kimi import launch

_SUBAGENT_TOOL = "Agent"


class Kimi:
    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        self._transcript = _Transcript()
        # kimi reads these options from variables and files. Its mode `yolo` still asks; `auto` does
        # not.
        by_protocol = replace(invocation, model=None, effort=None, append_system_prompt=None)
        self._client = Client("kimi", by_protocol, mode="auto", transcript=self._transcript)
        return launch.plan(invocation, self._client.opening())

    def translate(self, message: Json) -> Iterable[Record]:
        return self._client.translate(message)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        failure = self._client.conclude(exit)
        if failure or self._transcript.answered:
            return failure
        return Failure("agent", "kimi ended its turn without an answer, and does not say why")


class _Transcript(Transcript):
    """kimi's first title is the tool's name, and a call is `in_progress` before it has input."""

    def is_described(self, call: Json) -> bool:
        return "rawInput" in call

    def started(self, id: str, call: Json) -> Iterator[Record]:
        name, input = text(call, "firstTitle"), call.get("rawInput")
        description = text(input, "description") or ""
        yield from super().started(id, {**call, "name": name, "title": description})
        if name == _SUBAGENT_TOOL:
            yield plugin.SubagentStarted(id, text(input, "subagent_type") or "coder", description)

    def ended(self, id: str, call: Json, *, denied: bool) -> Iterator[Record]:
        failed = call["status"] == "failed"
        if call["firstTitle"] == _SUBAGENT_TOOL:
            yield plugin.SubagentEnded(id, failed)
        yield plugin.ToolEnded(id, failed, denied)
