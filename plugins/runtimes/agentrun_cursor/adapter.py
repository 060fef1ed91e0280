"""Reads `cursor-agent --output-format stream-json`. Success needs a `result` without an error."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, objects, text
from agentrun_cursor import launch

_SUBJECTS = ("command", "pattern", "globPattern", "query", "searchTerm", "url", "toolName")
_DENIALS = {"rejected", "permissionDenied", "writePermissionDenied"}
_FAILURES = _DENIALS | {"failure", "error", "timeout", "spawnError", "fileNotFound"}
#: Start-up errors, which the CLI reports only as text on stderr.
_REFUSALS: dict[str, plugin.FailureKind] = {
    "Authentication required": "auth",
    "API key is invalid": "auth",
    "Cannot use this model": "model",
}


class Cursor:
    def __init__(self) -> None:
        self._resume: str | None = None
        self._session: str | None = None
        self._model: str | None = None
        self._result: Json | None = None
        self._said = self._began = False

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        self._resume = invocation.resume
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        match message:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self._session, self._model = session, text(message, "model")
                yield plugin.Session(session)
            case {"type": "assistant"}:
                blocks = objects(message, "message", "content")
                said = "".join(text(b, "text") or "" for b in blocks if b.get("type") == "text")
                self._began, self._said = True, self._said or bool(said.strip())
                yield plugin.Said(said)
            case {"type": "tool_call", "subtype": "started" | "completed", "call_id": str(id)}:
                self._began = True
                # The id may have a second line, which the end of the call need not repeat.
                yield from _tool(id.partition("\n")[0], message)
            case {"type": "result"}:
                self._result = message
                if (counts := _counts(message.get("usage"))).tokens:
                    yield plugin.Used(counts, self._model)
                # Its `result` is all messages glued together, so the last message is the answer.
                answers = not self._said and not message.get("is_error")
                yield plugin.Done(text(message, "result") if answers else None)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        result = self._result
        if result is None:
            failure = plugin.unfinished("cursor-agent", exit)
            # Once the agent has acted, this text on stderr could come from the agent.
            refused = exit.code and not self._began
            kinds = (kind for words, kind in _REFUSALS.items() if refused and words in exit.stderr)
            return replace(failure, kind=next(kinds, failure.kind))
        if result.get("is_error") or result.get("subtype") != "success":
            return Failure("agent", text(result, "result") or "cursor-agent reported an error")
        if self._resume and self._session not in (None, self._resume):
            return Failure("agent", f"cursor-agent began a new session in place of {self._resume}")
        if exit.code:
            return Failure("agent", f"cursor-agent exited {exit.code} after its result")
        return None


def _tool(id: str, message: Json) -> Iterator[Record]:
    name, call = _call(message.get("tool_call"))
    args, result = call.get("args"), call.get("result")
    subject = next(filter(None, (text(args, key) for key in _SUBJECTS)), "")
    paths = () if subject else tuple(filter(None, [text(args, "path")]))
    description = text(args, "description") or ""
    # A second start is dropped.
    yield plugin.ToolStarted(id, name, subject or description, paths, input=args)
    if name == "task":
        kind = args.get("subagentType") if isinstance(args, dict) else None
        kind = next(iter(kind), None) if isinstance(kind, dict) else text(kind)
        yield plugin.SubagentStarted(id, kind or name, description, text(args, "model"))
    if message["subtype"] == "completed":
        outcomes = set(result) if isinstance(result, dict) else set()
        error = bool(outcomes & _FAILURES or count(result, "success", "exitCode"))
        if name == "task":
            yield plugin.SubagentEnded(id, failed=error)
        known = error or "success" in outcomes
        yield plugin.ToolEnded(id, error if known else None, bool(outcomes & _DENIALS), result)


def _call(calls: Any) -> tuple[str, Json]:
    """Return the tool's name and its call, which is under a key that is named after the tool."""
    for key, call in calls.items() if isinstance(calls, dict) else ():
        if key.endswith("ToolCall") and isinstance(call, dict):
            return key.removesuffix("ToolCall") or key, call
        if key == "function" and (name := text(call, "name")):
            with suppress(ValueError, RecursionError):
                return name, call | {"args": json.loads(text(call, "arguments") or "")}
            return name, call
    return "unknown", {}


def _counts(usage: object) -> plugin.Counts:
    return plugin.Counts(
        input_tokens=count(usage, "inputTokens"),
        output_tokens=count(usage, "outputTokens"),
        cache_read_tokens=count(usage, "cacheReadTokens"),
        cache_write_tokens=count(usage, "cacheWriteTokens"),
    )
