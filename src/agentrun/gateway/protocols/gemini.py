"""The generateContent protocol. The path names the model, and thoughts are counted separately.

Its servers take each field in camelCase or snake_case, and one object in place of a list.
"""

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

_MODELS = "/v1(alpha|beta)?/models"
# A proxy may have names such as `acme/gemini`.
_MODEL = f"{base.NAME}(/{base.NAME}){{0,3}}"
_FUNCTIONS = ("functionDeclarations", "function_declarations")
_OFFLINE_TOOLS = (*_FUNCTIONS, "computerUse", "computer_use", "fileSearch", "file_search")
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


class GenerateContent(Dialect):
    routes = (
        ("POST", f"{_MODELS}/{_MODEL}:(generateContent|streamGenerateContent)", "answer"),
        ("POST", f"{_MODELS}/{_MODEL}:countTokens", "count"),
        ("GET", f"{_MODELS}(/{base.NAME})?", "models"),
    )
    stop_reasons = base.stop_reasons(
        normal="STOP FINISH_REASON_UNSPECIFIED",
        length="MAX_TOKENS",
        paused="CONTINUATION",
        refused="""
            SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR
            IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION PUP_LIMITED_DISABLED
        """,
        failed="""
            OTHER IMAGE_OTHER NO_IMAGE MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE
            UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE
        """,
    )
    reports_cache_writes = False
    count_key = "totalTokens"

    def model(self, path: str, body: Json) -> str | None:
        return path.partition("/models/")[2].partition(":")[0]

    def streams(self, path: str, body: Json) -> bool:
        return path.endswith(":streamGenerateContent")

    def tools(self, body: Json) -> list[ToolSpec]:
        return [
            ToolSpec.of(spec)
            for group in _groups(body)
            for key in _FUNCTIONS
            for spec in objects(group, key)
        ]

    def remove_web_tools(self, body: Json) -> list[str]:
        groups = _groups(body)
        removed = [key for group in groups for key in group if key not in _OFFLINE_TOOLS]
        if removed:
            kept = ({key: group[key] for key in group if key not in removed} for group in groups)
            body["tools"] = [group for group in kept if group]
        return removed

    def read(self, event: Json, reading: Reading) -> None:
        reading.model = text(event, "modelVersion") or reading.model
        if event.get("error"):
            reading.error = event
        if blocked := text(event, "promptFeedback", "blockReason"):
            reading.complete = True
            reading.stopped("refused", blocked, text(event, "promptFeedback", "blockReasonMessage"))
        for candidate in objects(event, "candidates"):
            parts = objects(candidate, "content", "parts")
            reading.has_content |= any(part.get("text") or "functionCall" in part for part in parts)
            if reason := text(candidate, "finishReason"):
                reading.complete |= reason != "FINISH_REASON_UNSPECIFIED"
                kind = self.stop_reasons.get(reason, "unknown")
                reading.stopped(kind, reason, text(candidate, "finishMessage"))
        usage = base.object_at(event, "usageMetadata")
        if (prompt := reading.tokens(usage, "promptTokenCount")) is not None:
            # This protocol leaves out a count that is zero.
            cached, tool_use, output, thoughts, total = (
                reading.tokens(usage, f"{kind}TokenCount") or 0
                for kind in ("cachedContent", "toolUsePrompt", "candidates", "thoughts", "total")
            )
            reading.update_inclusive(prompt + tool_use, output + thoughts, total, cached)

    def error(self, status: int, message: str, code: str | None = None) -> Json:
        name = code or _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}

    def history(self, body: Json) -> Iterator[ConversationItem]:
        for content in objects(body, "contents"):
            parts = objects(content, "parts")
            if content.get("role") == "model":
                calls = filter(None, (base.object_at(part, "functionCall") for part in parts))
                said = "".join(text(part, "text") or "" for part in parts)
                yield from base.answer_items(calls, said)
                continue
            results = (base.object_at(part, "functionResponse") for part in parts)
            for result in filter(None, results):
                failure = text(result, "response", "error")
                output = failure or text(result, "response", "output") or ""
                yield ConversationItem("result", output, error=failure is not None)
            if words := base.content_text(parts):
                yield ConversationItem("prompt", words)

    def response(self, reply: Reply) -> Json:
        return _last_chunk(reply, reply.text)

    def events(self, reply: Reply) -> Iterator[Json]:
        first, second = reply.pieces
        if not reply.call:
            yield _chunk(reply, {"text": first})
        yield _last_chunk(reply, second)

    def answer_schema(self, body: Json) -> Json:
        config = base.object_at(body, "generationConfig")
        return base.object_at(config, "responseJsonSchema", "responseSchema")


def _groups(body: Json) -> list[Json]:
    return objects(body, "tools") or [base.object_at(body, "tools")]


def _chunk(reply: Reply, part: Json, **ending: str) -> Json:
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, **ending}
    return {"candidates": [candidate], "modelVersion": reply.model, "responseId": reply.id}


def _last_chunk(reply: Reply, words: str) -> Json:
    part: Json = {"text": words}
    if call := reply.call:
        function = {"id": f"call_{reply.id}", "name": call.tool.name, "args": call.input}
        part = {"functionCall": function}
    usage = reply.usage
    return {
        **_chunk(reply, part, finishReason="MAX_TOKENS" if reply.truncated else "STOP"),
        "usageMetadata": {
            "promptTokenCount": usage.prompt_tokens,
            "cachedContentTokenCount": usage.cache_read_tokens,
            "candidatesTokenCount": usage.output_tokens,
            "totalTokenCount": usage.tokens,
        },
    }
