"""Drives `qwen --acp`. Its turn is over only when its background subagents have reported."""

from collections.abc import Iterator
from dataclasses import replace

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, text
from agentrun_acp import Client
from agentrun_qwen import launch
from agentrun_qwen.transcript import QwenTranscript


class Qwen:
    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        self._transcript = QwenTranscript()
        #: The response to the prompt, while subagents still run.
        self._held: Json | None = None
        # qwen reads these options from its settings.
        by_protocol = replace(invocation, model=None, effort=None, append_system_prompt=None)
        self._client = Client("qwen", by_protocol, transcript=self._transcript)
        return launch.plan(invocation, self._client.opening())

    def translate(self, message: Json) -> Iterator[Record]:
        waiting = self._transcript.background
        if waiting and text(message, "result", "stopReason") == "end_turn":
            self._held = message
        elif self._held and text(message, "method") == "_qwencode/end_turn":
            # The CLI has run another turn, in which the model got a subagent's report.
            reason = text(message, "params", "reason")
            if not waiting or reason != "end_turn":
                held, self._held = self._held, None
                yield from self._client.translate({**held, "result": {"stopReason": reason}})
        else:
            yield from self._client.translate(message)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        return self._client.conclude(exit)
