"""Turns `session/update` messages into records, by joining text chunks and merging tool patches."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agentrun import plugin
from agentrun.plugin import Json, Record, count, number, objects, text

#: A longer message is reported in parts, to limit memory.
MAX_MESSAGE = 16 << 20
_SUBJECTS = ("command", "cmd", "pattern", "url", "query")
_PATHS = ("path", "file_path", "filePath")
_FIELDS = ("name", "title", "kind", "status", "rawInput", "locations", "content", "rawOutput")
_ENDED = ("completed", "failed")
_NAME = re.compile(r"[\w-]{1,128}")


class Transcript:
    """A plugin for a specific agent can override `is_described`, `started` and `ended`."""

    def __init__(self) -> None:
        self._chunks: list[str] = []
        self._size = 0
        self._message_id: str | None = None
        #: What is known of each open tool call. `firstTitle` is kept beside ACP's own fields.
        self._calls: dict[str, dict[str, Any]] = {}
        self._started: set[str] = set()
        self._ended: set[str] = set()
        self._context: int | None = None
        self._cost: float | None = None
        #: Whether the agent has said anything since its last tool call.
        self.answered = False

    @property
    def acted(self) -> bool:
        return bool(self._calls or self._ended)

    def update(self, update: Any) -> Iterator[Record]:
        match text(update, "sessionUpdate"):
            case "agent_message_chunk":
                yield from self._chunk(update)
            case "agent_thought_chunk" if self._message_id is None:
                yield from self._flush()
            case "tool_call":
                self._ended.discard(text(update, "toolCallId") or "")  # an id may be reused
                yield from self._patch(update)
            case "tool_call_update":
                yield from self._patch(update)
            case "usage_update":
                self._context = count(update, "used")
                if text(update, "cost", "currency") == "USD":
                    self._cost = number(update, "cost", "amount") or None

    def permission(self, call: Any, *, given: bool) -> Iterator[Record]:
        """Record a permission request. It may be the first mention of its tool call."""
        if id := text(call, "toolCallId"):
            # Its title is worded as a question, so it only fills a gap.
            patch = {k: v for k, v in call.items() if k != "title" or id not in self._calls}
            yield from self._patch(
                patch | {"status": "in_progress" if given else "failed"}, denied=not given
            )

    def end(self, result: Json) -> Iterator[Record]:
        yield from self._flush()
        for id in [id for id in self._calls if id not in self._started]:
            yield from self.started(id, self._calls[id])
        if (counts := _counts(result.get("usage"))).tokens:
            yield plugin.Used(counts, context_tokens=self._context)
        if self._cost:
            yield plugin.Used(plugin.Counts(cost_usd=self._cost), cumulative=True)

    def is_described(self, call: Json) -> bool:
        """Whether the call's input is known. An agent may announce a call by its name alone."""
        bare = _NAME.fullmatch(text(call, "title") or "untitled")
        return bool(call.get("status") == "in_progress" or not bare or _subject(call))

    def started(self, id: str, call: Json) -> Iterator[Record]:
        input = call.get("rawInput")
        subject = _subject(call)
        paths = [text(place, "path") for place in objects(call, "locations")]
        paths = paths or [text(input, key) for key in _PATHS]
        title, first = text(call, "title") or "", text(call, "firstTitle") or ""
        # Many agents first title a call with its tool's name. Others use the command itself.
        named = first if input is not None and first != subject and _NAME.fullmatch(first) else None
        name = text(call, "name") or named or text(call, "kind") or "other"
        if subject or call.get("kind") in ("execute", "search", "fetch"):
            paths = []  # those say only where it looks or runs
        subject = subject or ("" if title == name else title)
        yield plugin.ToolStarted(id, name, subject, tuple(filter(None, paths)), input=input)

    def ended(self, id: str, call: Json, *, denied: bool) -> Iterator[Record]:
        # A command that exits non-zero is `completed` to some agents.
        failed = call["status"] == "failed"
        command = call.get("kind") == "execute" or _words(call.get("rawInput"), "command")
        yield plugin.ToolEnded(id, None if command and not failed else failed, denied)

    def _chunk(self, update: Json) -> Iterator[Record]:
        if not (said := text(update, "content", "text")):
            return
        id = text(update, "messageId") or self._message_id
        if id != self._message_id or self._size > MAX_MESSAGE:
            yield from self._flush()
        self._chunks.append(said)
        self._size, self._message_id = self._size + len(said), id
        self.answered |= not said.isspace()

    def _flush(self) -> Iterator[Record]:
        if self._chunks:
            yield plugin.Said("".join(self._chunks))
        self._chunks, self._size, self._message_id = [], 0, None

    def _patch(self, patch: Json, *, denied: bool = False) -> Iterator[Record]:
        id = text(patch, "toolCallId")
        if not id or id in self._ended:
            return
        if id not in self._calls:
            yield from self._flush()
            self._calls[id], self.answered = {"firstTitle": text(patch, "title")}, False
        call = self._calls[id]
        call |= {key: patch[key] for key in _FIELDS if patch.get(key) is not None}
        ended = call.get("status") in _ENDED
        if id not in self._started and (ended or self.is_described(call)):
            self._started.add(id)
            yield from self.started(id, call)
        if ended:
            self._started.remove(id)
            self._ended.add(id)
            output = call.get("content") or call.get("rawOutput")
            for record in self.ended(id, self._calls.pop(id), denied=denied):
                if isinstance(record, plugin.ToolEnded) and record.output is None:
                    record = replace(record, output=output)
                yield record


def _subject(call: Json) -> str:
    return next(filter(None, (_words(call.get("rawInput"), key) for key in _SUBJECTS)), "")


def _words(input: object, key: str) -> str | None:
    """A command may be an argument list."""
    value = input.get(key) if isinstance(input, dict) else None
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return shlex.join(value)
    return text(value)


def _counts(usage: object) -> plugin.Counts:
    """Read ACP usage. ACP does not say what the counts include, so infer that from the total."""
    taken, given = count(usage, "inputTokens"), count(usage, "outputTokens")
    read, written = count(usage, "cachedReadTokens"), count(usage, "cachedWriteTokens")
    total, thought = count(usage, "totalTokens"), count(usage, "thoughtTokens") or 0
    cached = (read or 0) + (written or 0)
    if taken is not None and given is not None and total is not None:
        beside = total - taken - given
        if beside in (thought, thought + cached):
            given += thought
        if beside in (0, thought) and beside != cached:
            taken = max(0, taken - cached)
    return plugin.Counts(
        input_tokens=taken, output_tokens=given, cache_read_tokens=read, cache_write_tokens=written
    )
