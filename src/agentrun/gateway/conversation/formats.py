"""Where each of the four protocols has its messages, tool calls and results."""

from collections.abc import Iterator, Mapping

from agentrun.gateway.conversation.parts import (
    Call,
    Draft,
    Format,
    Part,
    Result,
    Text,
    arguments,
    role_of,
)
from agentrun.gateway.protocols.base import Json, content_text, object_at
from agentrun.plugin import ProtocolName, count, objects, text
from agentrun.transcript.entries import Role


class Messages(Format):
    _DELTAS: Mapping[str, Role | None] = {
        "text": "assistant",
        "thinking": "reasoning",
        "content": "context",  # a summary that the service made
        "partial_json": None,
    }

    def system(self, body: Json) -> object:
        return body.get("system")

    def messages(self, body: Json) -> object:
        return body.get("messages")

    def parts(self, message: Json) -> Iterator[Part]:
        role = role_of(message)
        if said := text(message, "content"):
            yield Text(role, said)
        for block in objects(message, "content"):
            kind = text(block, "type") or ""
            if kind.endswith("tool_use"):
                yield Call(text(block, "id") or "", text(block, "name") or "", block.get("input"))
            elif kind.endswith("tool_result"):
                error = flag if isinstance(flag := block.get("is_error"), bool) else None
                yield Result(text(block, "tool_use_id") or "", block.get("content"), error)
            elif thought := text(block, "thinking"):
                yield Text("reasoning", thought)
            elif said := text(block, "text"):
                yield Text(role, said)

    def read(self, event: Json, draft: Draft) -> None:
        kind, index = event.get("type"), count(event, "index")
        if kind == "content_block_delta":
            for key, role in self._DELTAS.items():
                if piece := text(event, "delta", key):
                    draft.add(index, role, piece)
        elif kind == "content_block_start":
            for part in self.parts({"role": "assistant", "content": [event.get("content_block")]}):
                if isinstance(part, Call):
                    call = draft.add(index, None, "")
                    call.id, call.name, call.input = part
                elif isinstance(part, Text):
                    draft.add(index, *part)
                else:
                    draft.emit(part)
        elif kind == "content_block_stop":
            draft.finish(index)
        elif kind == "message_stop":
            draft.finish_all()
        elif kind in ("message", "message_start"):
            message = object_at(event, "message") or event
            for part in self.parts({**message, "role": "assistant"}):
                draft.emit(part)


class Chat(Format):
    def system(self, body: Json) -> object:
        return None

    def messages(self, body: Json) -> object:
        return body.get("messages")

    def parts(self, message: Json) -> Iterator[Part]:
        if message.get("role") == "tool":
            id, name = text(message, "tool_call_id") or "", text(message, "name") or ""
            yield Result(id, message.get("content"), name=name)
            return
        yield from _texts(role_of(message), message.get("content"))
        for call in objects(message, "tool_calls"):
            tool = object_at(call, "function", "custom")
            input = arguments(tool.get("arguments", tool.get("input")))
            yield Call(text(call, "id") or "", text(tool, "name") or "", input)

    def read(self, event: Json, draft: Draft) -> None:
        for choice in objects(event, "choices"):
            if count(choice, "index"):
                continue
            said = object_at(choice, "delta", "message")
            draft.add("r", "reasoning", text(said, "reasoning_content") or text(said, "reasoning"))
            draft.add("a", "assistant", content_text(said.get("content")) or text(said, "refusal"))
            for call in objects(said, "tool_calls"):
                self._read_call(call, draft)
            if text(choice, "finish_reason") or "delta" not in choice:
                draft.finish_all()

    def _read_call(self, delta: Json, draft: Draft) -> None:
        index, id = count(delta, "index"), text(delta, "id")
        tool = object_at(delta, "function", "custom")
        name, earlier = text(tool, "name"), draft.unfinished.get(index)
        # Some servers give every call the same index, or none.
        if earlier and earlier.name and name and (id != earlier.id if id else index is None):
            draft.finish_all()
        call = draft.add(index, None, text(tool, "arguments") or text(tool, "input"))
        call.id, call.name = call.id or id or "", call.name or name or ""
        call.input = object_at(tool, "arguments") or call.input


class Responses(Format):
    def system(self, body: Json) -> object:
        return body.get("instructions")

    def messages(self, body: Json) -> object:
        return [{"content": said}] if (said := text(body, "input")) else body.get("input")

    def parts(self, message: Json) -> Iterator[Part]:
        kind, id = text(message, "type") or "", text(message, "call_id") or text(message, "id")
        if kind.endswith("_call"):
            keys = ("arguments", "action", "operation")
            input = next((arguments(message[key]) for key in keys if key in message), None)
            name = text(message, "name") or kind.removesuffix("_call")
            yield Call(id or "", name, message.get("input", input))
        elif kind.endswith("_output"):
            yield Result(id or "", message.get("output", message.get("tools")))
        elif kind == "reasoning":
            yield from _texts("reasoning", message.get("content") or message.get("summary"))
        elif kind == "agent_message":
            # Only the scripted model's message to a subagent can be read: a real one is encrypted.
            hidden = (text(part, "encrypted_content") for part in objects(message, "content"))
            readable = [each for each in hidden if each and " " in each]
            yield Text("context", "\n".join([content_text(message.get("content")), *readable]))
        else:
            yield from _texts(role_of(message), message.get("content"))

    def read(self, event: Json, draft: Draft) -> None:
        kind, items = event.get("type"), []
        if kind == "response.output_text.delta":  # used only if the item never ends
            draft.add("a", "assistant", text(event, "delta"))
        elif kind == "response.output_item.done":
            items = [object_at(event, "item")]
        elif kind not in ("response.created", "response.in_progress") and not draft.has_emitted:
            items = objects(event, "response", "output") or objects(event, "output")
        for item in items:
            if item.get("type") == "message":
                draft.unfinished.clear()
            for part in self.parts({"role": "assistant", **item}):
                draft.emit(part)


class GenerateContent(Format):
    def system(self, body: Json) -> object:
        return object_at(body, "systemInstruction", "system_instruction").get("parts")

    def messages(self, body: Json) -> object:
        return body.get("contents")

    def parts(self, message: Json) -> Iterator[Part]:
        for part in objects(message, "parts"):
            if call := object_at(part, "functionCall", "function_call"):
                yield Call(text(call, "id") or "", text(call, "name") or "", call.get("args", {}))
            elif result := object_at(part, "functionResponse", "function_response"):
                response, name = object_at(result, "response"), text(result, "name") or ""
                is_plain = len(response) == 1 and response.keys() <= {"output", "error"}
                content = next(iter(response.values())) if is_plain else response
                yield Result(text(result, "id") or "", content, "error" in response or None, name)
            elif said := text(part, "text"):
                yield Text("reasoning" if part.get("thought") else role_of(message), said)

    def read(self, event: Json, draft: Draft) -> None:
        for candidate in objects(event, "candidates")[:1]:
            for part in self.parts({**object_at(candidate, "content"), "role": "model"}):
                if isinstance(part, Text):
                    draft.add(part.role, *part)
                else:
                    draft.finish_all()
                    draft.emit(part)
            if text(candidate, "finishReason"):
                draft.finish_all()


FORMATS: Mapping[ProtocolName, Format] = {
    "messages": Messages(),
    "chat": Chat(),
    "responses": Responses(),
    "gemini": GenerateContent(),
}


def _texts(role: Role, content: object) -> Iterator[Text]:
    found = (text(part, "text") or text(part, "refusal") for part in objects(content))
    for said in filter(None, (text(content), *found)):
        yield Text(role, said)
