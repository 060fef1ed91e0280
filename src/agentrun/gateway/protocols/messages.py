"""The Messages protocol. Its input count leaves out the cache, and its output includes thinking."""

from collections.abc import Iterator

from agentrun.gateway.protocols import base
from agentrun.gateway.protocols.base import (
    ConversationItem,
    Dialect,
    Json,
    Reading,
    Reply,
    ToolSpec,
)
from agentrun.plugin import Counts, count, objects, text

_CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "browser_", "memory_")
_OFFLINE_TOOLS = (*_CLIENT_TOOLS, "tool_search_tool_", "advisor_", "wait_")
_USAGE_KEYS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages(Dialect):
    routes = (
        ("POST", "/v1/messages", "answer"),
        ("POST", "/v1/messages/count_tokens", "count"),
        ("GET", f"/v1/models(/{base.NAME})?", "models"),
    )
    named_events = True
    stop_reasons = base.stop_reasons(
        normal="end_turn stop_sequence tool_use",
        length="max_tokens model_context_window_exceeded",
        paused="pause_turn compaction server_timeout",
        refused="refusal",
        failed="schema_enforcement_failed",
    )

    def tools(self, body: Json) -> list[ToolSpec]:
        blocks = (block for each in _adding_tools(body) for block in objects(each, "content"))
        tools = [*objects(body, "tools"), *filter(None, map(_added, blocks))]
        return [ToolSpec.of(tool) for tool in tools if _type(tool).startswith(_CLIENT_TOOLS)]

    def offers_tools(self, body: Json) -> bool:
        listed = (_type(tool).startswith(_CLIENT_TOOLS) for tool in objects(body, "tools"))
        return any(listed) or bool(self.tools(body))  # the first spares a pass over the messages

    def remove_web_tools(self, body: Json) -> list[str]:
        removed = base.keep_tools(body, _is_offline)
        for message in _adding_tools(body):
            blocks = objects(message, "content")
            if added := [_type(_added(each)) for each in blocks if not _is_offline(_added(each))]:
                message["content"] = [each for each in blocks if _is_offline(_added(each))]
                removed += added
        return removed + base.drop_keys(body, "mcp_servers", "container")

    def read(self, event: Json, reading: Reading) -> None:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                _read_message(message, reading)
            case {"type": "message_delta"}:
                _read_message({**event, **base.object_at(event, "delta")}, reading)
                # The output count of `message_start` is only that of the first token.
                reading.has_bad_count |= count(event, "usage", "output_tokens") is None
            case {"type": "content_block_start", "content_block": {"type": "fallback"} as block}:
                reading.model = text(block, "to", "model") or reading.model
            case {"type": "content_block_start" | "content_block_delta"}:
                reading.has_content = True
            case {"type": "message_stop"}:
                reading.complete = True
            case {"type": "message"}:
                _read_message(event, reading)
                reading.complete, reading.has_content = True, bool(objects(event, "content"))
            case {"type": "error"} | {"error": dict()}:
                reading.error = event

    def error(self, status: int, message: str, code: str | None = None) -> Json:
        other = "api_error" if status >= 500 else "invalid_request_error"
        kind = code or _ERROR_TYPES.get(status, other)
        return {"type": "error", "error": {"type": kind, "message": message}}

    def history(self, body: Json) -> Iterator[ConversationItem]:
        for message in objects(body, "messages"):
            blocks, words = objects(message, "content"), base.content_text(message.get("content"))
            if message.get("role") == "assistant":
                calls = (block for block in blocks if block.get("type") == "tool_use")
                yield from base.answer_items(calls, words)
            elif message.get("role") == "user":
                for block in blocks:
                    if block.get("type") == "tool_result":
                        output = base.content_text(block.get("content"))
                        yield ConversationItem(
                            "result", output, error=block.get("is_error") is True
                        )
                if words:
                    yield ConversationItem("prompt", words)

    def response(self, reply: Reply) -> Json:
        block: Json = {"type": "text", "text": reply.text}
        stop = "max_tokens" if reply.truncated else "end_turn"
        if call := reply.call:
            stop = "tool_use"
            block = {"type": stop, "id": f"toolu_{reply.id}", "name": call.tool.name}
            block["input"] = call.input
        return {
            "id": f"msg_{reply.id}",
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": [block],
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": {key: getattr(reply.usage, field) for field, key in _USAGE_KEYS.items()},
        }

    def events(self, reply: Reply) -> Iterator[Json]:
        message = self.response(reply)
        output = message["usage"]["output_tokens"]
        usage = {**message["usage"], "output_tokens": min(1, output)}
        opening: Json = {**message, "content": [], "stop_reason": None, "usage": usage}
        yield {"type": "message_start", "message": opening}
        empty: Json = {"input": {}} if reply.call else {"text": ""}
        block = message["content"][0] | empty
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        kind, key = ("input_json_delta", "partial_json") if reply.call else ("text_delta", "text")
        for piece in reply.pieces:
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": 0}
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": output}}
        yield {"type": "message_stop"}


def _adding_tools(body: Json) -> Iterator[Json]:
    """The messages that define a tool. This runs over every request, so it calls no helper."""
    for message in objects(body, "messages"):
        if isinstance(blocks := message.get("content"), list):
            for block in blocks:
                if isinstance(block, dict) and block.get("type") == "tool_addition":
                    yield message
                    break


def _added(block: Json) -> Json:
    """The tool that a block defines in the middle of the conversation, if it does."""
    adds = block.get("type") == "tool_addition"
    return base.object_at(base.object_at(block, "tool"), "definition") if adds else {}


def _type(tool: Json) -> str:
    return text(tool, "type") or "custom"


def _is_offline(tool: Json) -> bool:
    return _type(tool).startswith(_OFFLINE_TOOLS)


def _counts(usage: Json, reading: Reading) -> Counts:
    return Counts(**{field: reading.tokens(usage, key) for field, key in _USAGE_KEYS.items()})


def _read_message(message: Json, reading: Reading) -> None:
    reading.model = text(message, "model") or reading.model
    usage = base.object_at(message, "usage")
    reading.update(_counts(usage, reading))
    base.read_cost(usage, reading)
    reading.from_program |= base.is_from_program(objects(message, "content"))
    if iterations := objects(usage, "iterations"):
        _read_iterations(iterations, reading)
    if long := count(usage, "cache_creation", "ephemeral_1h_input_tokens"):
        reading.long_cache_tokens = long
    if reason := text(message, "stop_reason"):
        kind = Messages.stop_reasons.get(reason, "unknown")
        reading.stopped(kind, reason, text(message, "stop_details", "explanation"))


def _read_iterations(iterations: list[Json], reading: Reading) -> None:
    """The main counts leave out compactions, advisors, and a model that handed over to another."""
    successors = [each for each in iterations if each.get("type") == "fallback_message"]
    if successors:
        reading.model = text(successors[-1], "model") or reading.model
    reading.extra = [
        (text(each, "model"), _counts(each, reading))
        for each in iterations
        if each.get("type") in ("compaction", "advisor_message")
        or (successors and text(each, "model") not in (None, reading.model))
    ]
