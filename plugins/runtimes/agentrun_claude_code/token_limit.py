"""Enforces --max-tokens without a gateway. claude has flags only for turns and cost.

A hook makes claude ask, after each batch of tools, whether to continue. So no model call follows
the one that reached the limit.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

from agentrun.plugin import CloseInput, Json, Launch, LimitReached, Record, Send, count, text

_CALLBACK = "agentrun-max-tokens"
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_REQUEST = {
    "type": "control_request",
    "request_id": _CALLBACK,
    "request": {
        "subtype": "initialize",
        "hooks": {"PostToolBatch": [{"hookCallbackIds": [_CALLBACK]}]},
    },
}


class TokenLimit:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        #: By message id. A message comes as several lines, each with its usage.
        self._input: dict[str | None, int] = {}
        self._other = 0

    def amend(self, launch: Launch) -> Launch:
        return replace(
            launch,
            # Only these show how much the main agent wrote.
            args=("--include-partial-messages", *launch.args),
            input=json.dumps(_REQUEST) + "\n" + launch.input,
            keep_input_open=True,
        )

    def translate(self, line: Json) -> Iterator[Record]:
        match line:
            case {"type": "assistant", "message": dict(message)}:
                taken = sum(count(message, "usage", kind) or 0 for kind in _INPUT)
                self._input[text(message, "id")] = taken
            case {"type": "stream_event", "event": {"type": "message_delta"} as event}:
                self._other += count(event, "usage", "output_tokens") or 0
            case {"subtype": "task_notification"}:  # a subagent's last call shows only here
                self._other += count(line, "usage", "total_tokens") or 0
            case {"type": "result"}:
                yield CloseInput()
            case {"subtype": "compact_boundary"}:
                self._other += count(line, "compact_metadata", "pre_tokens") or 0
            case {"type": "control_request", "request": {"callback_id": str(id)}} if (
                id == _CALLBACK
            ):
                go_on = sum(self._input.values()) + self._other < self._limit
                if not go_on:
                    yield LimitReached("max_tokens")
                answer = {"request_id": line.get("request_id"), "response": {"continue": go_on}}
                yield Send(
                    {"type": "control_response", "response": {"subtype": "success", **answer}}
                )
