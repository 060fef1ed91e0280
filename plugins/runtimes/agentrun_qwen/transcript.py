"""Reads what qwen adds to ACP's updates in `_meta`: tool names, usage and subagents."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agentrun import plugin
from agentrun.plugin import Json, Record, count, text
from agentrun_acp import Transcript

_SUBAGENT_TOOL = "agent"


class QwenTranscript(Transcript):
    """The main agent's transcript. It passes each subagent's updates to another one."""

    def __init__(self, *, nested: bool = False) -> None:
        super().__init__()
        self._nested = nested
        self._subagents: dict[str, QwenTranscript] = {}
        #: The subagents that run in the background and have not reported, by tool call.
        self.background: set[str] = set()
        self._last: Any = None

    def update(self, update: Any) -> Iterator[Record]:
        parent = None if self._nested else text(update, "_meta", "parentToolCallId")
        source = text(update, "_meta", "source")
        if parent:
            subagent = self._subagents.setdefault(parent, QwenTranscript(nested=True))
            yield from _with_parent(subagent.update(update), parent)
        elif source == "background_task_completed":
            pass  # a notice for people; the model has not seen the report yet
        elif source == "background_notification":
            yield from self._flush()
            task = update["_meta"].get("backgroundTask")
            if (id := text(task, "toolUseId")) in self.background:
                self.background.remove(id)
                yield from self._subagent_ended(id, text(task, "status") != "completed")
        elif isinstance(update, dict):
            self._last = update
            yield from super().update(update | {"name": text(update, "_meta", "toolName")})
            if (counts := _counts(update.get("_meta"))).tokens:
                yield plugin.Used(
                    counts, context_tokens=count(update, "_meta", "usage", "inputTokens")
                )

    def permission(self, call: Any, *, given: bool) -> Iterator[Record]:
        """Record nothing: the request does not say whose call it is, and an update follows."""
        yield from ()

    def is_described(self, call: Json) -> bool:
        return bool(call.get("rawInput"))

    def started(self, id: str, call: Json) -> Iterator[Record]:
        if call.get("name") != _SUBAGENT_TOOL:
            yield from super().started(id, call)
            return
        input = call.get("rawInput")
        description = text(input, "description") or ""
        yield plugin.ToolStarted(id, _SUBAGENT_TOOL, description, input=input)
        kind = text(input, "subagent_type") or "general-purpose"
        yield plugin.SubagentStarted(id, kind, description)

    def ended(self, id: str, call: Json, *, denied: bool) -> Iterator[Record]:
        failed = call["status"] == "failed" or bool(count(self._last, "rawOutput", "exitCode"))
        if call.get("name") == _SUBAGENT_TOOL:
            if not failed and text(self._last, "rawOutput", "executionMode") == "background":
                self.background.add(id)
            else:
                yield from self._subagent_ended(id, failed)
        yield plugin.ToolEnded(id, failed, denied)

    def _subagent_ended(self, id: str, failed: bool) -> Iterator[Record]:
        if subagent := self._subagents.pop(id, None):
            yield from _with_parent(subagent.end({}), id)
        yield plugin.SubagentEnded(id, failed)


def _with_parent(records: Iterator[Record], parent: str) -> Iterator[Record]:
    kinds = (plugin.Said, plugin.ToolStarted, plugin.Used, plugin.SubagentStarted)
    for record in records:
        yield replace(record, parent=parent) if isinstance(record, kinds) else record


def _counts(meta: object) -> plugin.Counts:
    """qwen's input count includes the cache, and it cannot tell cache writes from other input."""
    taken, cached = count(meta, "usage", "inputTokens"), count(meta, "usage", "cachedReadTokens")
    return plugin.Counts(
        input_tokens=taken and max(0, taken - (cached or 0)),
        output_tokens=count(meta, "usage", "outputTokens"),
        cache_read_tokens=cached,
    )
