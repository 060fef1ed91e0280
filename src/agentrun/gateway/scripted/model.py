"""An upstream that answers from a script, in the same wire format as a real model service."""

import asyncio
import json
import math
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace

from agentrun._base.usage import Counts
from agentrun.gateway.protocols.base import Dialect, Json, Reply, ToolCall, object_at
from agentrun.gateway.scripted.position import Move, Player
from agentrun.gateway.scripted.steps import Ending, Script, Wait
from agentrun.gateway.scripted.tools import NoSuchTool
from agentrun.gateway.upstreams.base import UpstreamRequest, UpstreamResponse
from agentrun.plugin import text


class ScriptedModel:
    def __init__(self, script: Script, dialect: Dialect) -> None:
        #: The usage of all answers that were not interrupted.
        self.served = Counts()
        self._script = script
        self._dialect = dialect
        self._player = Player(script)
        # A retry repeats the same request, so `times` is the only feature that needs state.
        self._tries = Counter[tuple[str, int]]()

    @asynccontextmanager
    async def send(self, request: UpstreamRequest) -> AsyncIterator[UpstreamResponse]:
        yield await self._respond(request)

    def close(self) -> None:
        """There is no connection to close."""

    async def _respond(self, request: UpstreamRequest) -> UpstreamResponse:
        dialect, path = self._dialect, request.path
        match dialect.route(request.method, path):
            case "models":
                return _json(200, {"object": "list", "data": [], "models": [], "has_more": False})
            case "count":
                return _json(200, {dialect.count_key: len(request.body) // 4})
        body = json.loads(request.body)
        model = self._script.model or dialect.model(path, body) or "scripted"
        streams = dialect.streams(path, body)
        tools = dialect.tools(body)
        try:
            move = self._player.move(list(dialect.history(body)), tools)
        except NoSuchTool as kind:
            message = f"the script needs a {kind} tool and this CLI offers none; remove that step"
            return _json(400, dialect.error(400, message), {"x-should-retry": "false"})
        for index, step in enumerate(move.before):
            if isinstance(step, Wait):
                await asyncio.sleep(step.wait)
            elif self._is_due(move, index, step.times):
                wait = step.retry_after
                headers = {} if wait is None else {"retry-after": str(math.ceil(wait))}
                error = dialect.error(step.fail, "scripted failure", step.code)
                return _json(step.fail, error, headers)
        answer, billing = move.answer, move.billing
        reply = Reply(id=move.id, model=billing.model or model, usage=billing.usage)
        if isinstance(answer, ToolCall):
            return self._encode(replace(reply, call=answer), streams)
        if not tools and (schema := dialect.answer_schema(body)):
            return self._encode(replace(reply, text=json.dumps(_example(schema))), streams)
        end = answer.end if answer.end and self._is_due(move, -1, answer.times) else None
        reply = replace(reply, text=answer.say, truncated=end == "length")
        return self._encode(reply, streams, end)

    def _is_due(self, move: Move, index: int, times: int | None) -> bool:
        self._tries[move.step, index] += 1
        return times is None or self._tries[move.step, index] <= times

    def _encode(self, reply: Reply, streams: bool, end: Ending | None = None) -> UpstreamResponse:
        dialect = self._dialect
        if not dialect.reports_cache_writes:
            reply = replace(reply, usage=replace(reply.usage, cache_write_tokens=None))
        if end in (None, "length"):
            self.served += reply.usage
        if not streams:
            if end == "error":
                return _json(500, dialect.error(500, "scripted failure"))
            return _json(200, dialect.response(reply), cut=end == "cut")
        events = list(dialect.events(reply))
        if end in ("cut", "error"):
            events = events[: max(1, (len(events) - 1) // 2)]  # up to the first piece of text
        if end == "error":
            events.append(dialect.error_event("scripted failure"))
        frames = [dialect.frame(event) for event in events]
        if dialect.trailer and end in (None, "length"):
            frames.append(dialect.trailer)
        chunks = _chunks(frames, end == "cut")
        return UpstreamResponse(200, {"content-type": "text/event-stream"}, chunks)


def _example(schema: Json, depth: int = 8) -> object:
    """The simplest value of the schema's type."""
    if isinstance(choices := schema.get("enum"), list) and choices:
        return choices[0]
    kind = (text(schema, "type") or "").lower()
    if kind == "object" and depth:
        properties = object_at(schema, "properties")
        return {key: _example(object_at(properties, key), depth - 1) for key in properties}
    examples = {"string": "scripted", "integer": 1, "number": 1, "boolean": False, "array": []}
    return examples.get(kind)


def _json(
    status: int, body: Json, headers: dict[str, str] | None = None, *, cut: bool = False
) -> UpstreamResponse:
    data = json.dumps(body).encode()
    chunks = _chunks([data[: len(data) // 2] if cut else data], cut)
    return UpstreamResponse(status, {"content-type": "application/json", **(headers or {})}, chunks)


async def _chunks(chunks: Iterable[bytes], cut: bool) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
    if cut:
        raise ConnectionResetError("the script cuts this answer")
