"""Chat Completions. Its prompt count includes the cache, and streams show usage only if asked."""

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
from agentrun.plugin import objects, text

_CLIENT_TOOLS = ("function", "custom")
# The keys that turn on web search in the various servers that use this protocol.
_WEB_KEYS = ("web_search_options", "plugins", "search_parameters", "enable_search")

_CONTENT_KEYS = (
    *("content", "tool_calls", "function_call", "refusal", "audio"),
    *("reasoning", "reasoning_content", "reasoning_details"),
)
_CACHE_READ_PATHS = (
    ("prompt_tokens_details", "cached_tokens"),
    ("prompt_cache_hit_tokens",),
    ("cached_tokens",),
    ("num_cached_tokens",),
)


class Chat(Dialect):
    routes = (("POST", "/chat/completions", "answer"), ("GET", f"/models(/{base.NAME})?", "models"))
    trailer = b"data: [DONE]\n\n"
    #: OpenAI's reasons, and those that other servers add.
    stop_reasons = base.stop_reasons(
        normal="stop tool_calls function_call eos eos_token end_turn stop_sequence tool_use",
        length="length model_length max_tokens model_context_window_exceeded",
        refused="content_filter refusal sensitive",
        failed="abort repetition malformed_function_call",
        overloaded="error network_error insufficient_system_resource",
    )

    def ask_for_usage(self, body: Json) -> bool:
        options = base.object_at(body, "stream_options")
        if not body.get("stream") or options.get("include_usage") is True:
            return False
        body["stream_options"] = {**options, "include_usage": True}
        return True

    def tools(self, body: Json) -> list[ToolSpec]:
        specs = (base.object_at(tool, *_CLIENT_TOOLS) for tool in objects(body, "tools"))
        return [ToolSpec.of(spec) for spec in specs if spec]

    def remove_web_tools(self, body: Json) -> list[str]:
        removed = base.keep_tools(body, lambda tool: tool.get("type", "function") in _CLIENT_TOOLS)
        if ":online" in (model := text(body, "model") or ""):
            body["model"] = model.replace(":online", "")
            removed.append(":online")
        return removed + base.drop_keys(body, *_WEB_KEYS)

    def read(self, event: Json, reading: Reading) -> None:
        reading.model = text(event, "model") or reading.model
        if event.get("error"):
            reading.error = event
        usage = base.object_at(event, "usage") or base.object_at(
            base.object_at(event, "x_groq"), "usage"
        )
        for choice in objects(event, "choices"):
            usage = usage or base.object_at(choice, "usage")  # where some servers put it
            _read_choice(choice, reading)
        if usage:
            _read_usage(usage, reading)

    def history(self, body: Json) -> Iterator[ConversationItem]:
        for message in objects(body, "messages"):
            words = base.content_text(message.get("content"))
            match message.get("role"):
                case "assistant":
                    calls = objects(message, "tool_calls")
                    named = ({**call, "name": text(call, "function", "name")} for call in calls)
                    yield from base.answer_items(named, words)
                case "tool":
                    yield ConversationItem("result", words)
                case "user":
                    yield ConversationItem("prompt", words)

    def response(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        if reply.call:
            message |= {"content": None, "tool_calls": [_tool_call(reply, reply.call.arguments)]}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        return {**_head(reply, "chat.completion"), "choices": [choice], "usage": _usage(reply)}

    def events(self, reply: Reply) -> Iterator[Json]:
        head = _head(reply, "chat.completion.chunk")
        first, second = reply.pieces
        deltas: list[Json] = [{"role": "assistant", "content": first}, {"content": second}]
        if reply.call:
            deltas = [
                {"role": "assistant", "tool_calls": [{"index": 0, **_tool_call(reply, first)}]},
                {"tool_calls": [{"index": 0, "function": {"arguments": second}}]},
            ]
        for delta in [*deltas, {}]:
            reason = None if delta else _finish_reason(reply)
            yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        yield {**head, "choices": [], "usage": _usage(reply)}


def _read_choice(choice: Json, reading: Reading) -> None:
    said, reason = base.object_at(choice, "delta", "message"), text(choice, "finish_reason")
    reading.has_content |= any(map(said.get, _CONTENT_KEYS))
    reading.complete |= bool(reason) or "message" in choice
    if text(said, "refusal"):
        reading.stopped("refused", "refusal", text(choice, "message", "refusal"))
    if reason:
        reading.stopped(Chat.stop_reasons.get(reason, "unknown"), reason)
    if choice.get("error") and not reading.error:
        reading.error = choice


def _read_usage(usage: Json, reading: Reading) -> None:
    totals = (reading.tokens(usage, f"{kind}_tokens") for kind in ("prompt", "completion", "total"))
    prompt, output, total = totals
    cached = [reading.tokens(usage, *path) for path in _CACHE_READ_PATHS]
    read = max((tokens for tokens in cached if tokens is not None), default=None)
    written = reading.tokens(usage, "prompt_tokens_details", "cache_write_tokens")
    if written is None:
        written = reading.tokens(usage, "cache_creation_input_tokens")
    reading.update_inclusive(prompt, output, total, read, written)
    base.read_cost(usage, reading)


def _head(reply: Reply, kind: str) -> Json:
    return {"id": f"chatcmpl-{reply.id}", "object": kind, "created": 0, "model": reply.model}


def _tool_call(reply: Reply, arguments: str) -> Json:
    function = {"name": reply.call and reply.call.tool.name, "arguments": arguments}
    return {"id": f"call_{reply.id}", "type": "function", "function": function}


def _finish_reason(reply: Reply) -> str:
    return "tool_calls" if reply.call else "length" if reply.truncated else "stop"


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
    }
