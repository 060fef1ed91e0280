"""The Responses protocol. Its input count includes the cache, and its output includes reasoning."""

from collections.abc import Iterator
from dataclasses import replace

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

_CLIENT_TOOLS = ("function", "custom", "local_shell", "shell", "apply_patch", "computer")
_OFFLINE_TOOLS = (
    *_CLIENT_TOOLS,
    *("namespace", "computer_use_preview", "tool_search", "programmatic_tool_calling"),
    *("file_search", "image_generation", "clock", "video_read"),
)


class Responses(Dialect):
    # A subscription's backend has the same paths under /codex.
    routes = (
        ("POST", "(/codex)?/responses(/compact)?", "answer"),
        ("POST", "/responses/input_tokens", "count"),
        ("GET", f"(/codex)?/models(/{base.NAME})?", "models"),
    )
    named_events = True
    #: The statuses of a response, and the reasons for the status `incomplete`.
    stop_reasons = base.stop_reasons(
        normal="completed complete queued in_progress",
        length="max_output_tokens max_messages",
        paused="steered",
        refused="content_filter",
        failed="failed cancelled incomplete reasoning_deadline_exceeded",
    )

    def ask_for_usage(self, body: Json) -> bool:
        # An answer made in the background would be billed without passing the meter.
        return bool(base.drop_keys(body, "background", "background_options"))

    def tools(self, body: Json) -> list[ToolSpec]:
        listed = [
            replace(
                ToolSpec.of(tool),
                namespace=text(parent, "name") if parent.get("type") == "namespace" else None,
                freeform=tool["type"] == "custom",
            )
            for parent in _tool_parents(body)
            for tool in objects(parent, "tools")
            if tool.get("type") in _CLIENT_TOOLS and _is_offline(tool)
        ]
        return [*listed, base.TOOL_SEARCH] if listed and _may_search(body) else listed

    def remove_web_tools(self, body: Json) -> list[str]:
        removed = [
            kind for each in _tool_parents(body) for kind in base.keep_tools(each, _is_offline)
        ]
        return removed + base.drop_keys(body, "prompt")  # a saved prompt has its own tools

    def read(self, event: Json, reading: Reading) -> None:
        match event:
            case {"type": kind, "response": dict(response)}:
                _read_response(response, reading)
                if kind in ("response.completed", "response.incomplete", "response.done"):
                    reading.complete = True
                elif kind == "response.failed":
                    reading.error = response
            case {"output": list()}:
                _read_response(event, reading)
                reading.complete = event.get("status") not in ("queued", "in_progress")
            case {"type": "error"} | {"error": dict()}:
                reading.error = event
            case {"type": "response.refusal.done"}:
                reading.stopped("refused", "refusal", text(event, "refusal"))
            case {"output_index": _}:
                reading.has_content = True

    def error_event(self, message: str) -> Json:
        failed = {"status": "failed", "error": {"code": "server_error", "message": message}}
        return {"type": "response.failed", "response": failed}

    def history(self, body: Json) -> Iterator[ConversationItem]:
        if prompt := text(body, "input"):
            yield ConversationItem("prompt", prompt)
        for item in objects(body, "input"):
            words = base.content_text(item.get("content"))
            match item:
                case {"type": "function_call" | "custom_tool_call"}:
                    yield ConversationItem(
                        "call", text(item, "name") or "", text(item, "call_id") or ""
                    )
                case {"type": "function_call_output" | "custom_tool_call_output"}:
                    yield ConversationItem("result", base.content_text(item.get("output")))
                case {"role": "assistant"}:
                    yield ConversationItem("said", words)
                case {"role": "user"}:
                    yield ConversationItem("prompt", words)
                case {"type": "agent_message"}:
                    # A real model's message to a subagent is encrypted; ours is plain text.
                    for part in objects(item, "content"):
                        words += text(part, "encrypted_content") or ""
                    yield ConversationItem("prompt", words)

    def response(self, reply: Reply) -> Json:
        usage = reply.usage
        return {
            "id": f"resp_{reply.id}",
            "object": "response",
            "created_at": 0,
            "model": reply.model,
            "status": "incomplete" if reply.truncated else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
            "output": [_item(reply)],
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {
                    "cached_tokens": usage.cache_read_tokens,
                    "cache_write_tokens": usage.cache_write_tokens,
                },
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.tokens,
            },
        }

    def events(self, reply: Reply) -> Iterator[Json]:
        response = self.response(reply)
        empty: Json = {"incomplete_details": None, "output": [], "usage": None}
        events = [
            ("created", {"response": response | empty | {"status": "in_progress"}}),
            *((kind, {"output_index": 0, **fields}) for kind, fields in _item_events(reply)),
            (response["status"], {"response": response}),
        ]
        for number, (kind, fields) in enumerate(events):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _tool_parents(body: Json) -> list[Json]:
    """Everything that may list tools: the request, its input items, and namespaces in those."""
    items = objects(body, "input")
    parents = [body, *(item for item in items if item.get("type") != "mcp_list_tools")]
    for parent in parents:  # the list grows during the loop
        parents += [tool for tool in objects(parent, "tools") if tool.get("type") == "namespace"]
    return parents


def _may_search(body: Json) -> bool:
    """Whether to offer a tool search. A second one in a row would find nothing new."""
    searched = any(item.get("type") == "tool_search_output" for item in objects(body, "input")[-1:])
    return not searched and any(
        (tool.get("type"), tool.get("execution")) == ("tool_search", "client")
        for tool in objects(body, "tools")
    )


def _is_offline(tool: Json) -> bool:
    hosted = tool.get("type") == "shell" and text(tool, "environment", "type") != "local"
    return tool.get("type") in _OFFLINE_TOOLS and not hosted


def _read_response(response: Json, reading: Reading) -> None:
    reading.model = text(response, "model") or reading.model
    usage = base.object_at(response, "usage")
    totals = (reading.tokens(usage, f"{kind}_tokens") for kind in ("input", "output", "total"))
    prompt, output, total = totals
    read = reading.tokens(usage, "input_tokens_details", "cached_tokens")
    written = reading.tokens(usage, "input_tokens_details", "cache_write_tokens")
    reading.update_inclusive(prompt, output, total, read, written)
    base.read_cost(usage, reading)
    reading.from_program |= base.is_from_program(objects(response, "output"))
    for item in objects(response, "output"):
        reading.has_content = True
        for refusal in filter(None, (text(part, "refusal") for part in objects(item, "content"))):
            reading.stopped("refused", "refusal", refusal)
    if reason := text(response, "incomplete_details", "reason"):
        reading.stopped(Responses.stop_reasons.get(reason, "failed"), reason)
    elif status := text(response, "status"):
        reading.stopped(Responses.stop_reasons.get(status, "unknown"), status)
    if response.get("error"):
        reading.error = response


def _item(reply: Reply) -> Json:
    if (call := reply.call) is None:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "content": [part]}
        return {**item, "status": "completed"}
    if call.tool is base.TOOL_SEARCH:
        item = {"type": "tool_search_call", "id": f"tsc_{reply.id}", "execution": "client"}
        item |= {"call_id": f"search_{reply.id}", "status": "completed"}
        return {**item, "arguments": call.input}
    kind, prefix, key = ("function_call", "fc", "arguments")
    if call.tool.freeform:
        kind, prefix, key = ("custom_tool_call", "ctc", "input")
    return {
        "type": kind,
        "id": f"{prefix}_{reply.id}",
        "call_id": f"call_{reply.id}",
        "name": call.tool.name,
        **({"namespace": call.tool.namespace} if call.tool.namespace else {}),
        key: call.arguments,
        "status": "completed",
    }


def _item_events(reply: Reply) -> Iterator[tuple[str, Json]]:
    item = _item(reply)
    at = {"item_id": item["id"]}
    if reply.call and reply.call.tool is base.TOOL_SEARCH:
        yield "output_item.added", {"item": {**item, "status": "in_progress"}}
    elif reply.call:
        key = "input" if reply.call.tool.freeform else "arguments"
        yield "output_item.added", {"item": {**item, key: "", "status": "in_progress"}}
        for piece in reply.pieces:
            yield f"{item['type']}_{key}.delta", {**at, "delta": piece}
        yield f"{item['type']}_{key}.done", {**at, key: item[key]}
    else:
        at["content_index"], part = 0, item["content"][0]
        yield "output_item.added", {"item": {**item, "content": [], "status": "in_progress"}}
        yield "content_part.added", {**at, "part": {**part, "text": ""}}
        for piece in reply.pieces:
            yield "output_text.delta", {**at, "delta": piece, "logprobs": []}
        yield "output_text.done", {**at, "text": reply.text, "logprobs": []}
        yield "content_part.done", {**at, "part": part}
    yield "output_item.done", {"item": item}
