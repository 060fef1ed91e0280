"""Reads `dsh --profile headless --json`. Success needs `final` after a completed turn.

After SIGTERM dsh exits 0, and may still write a `final`. It cuts each string except that of `final`
at 8 KiB, and marks the line as `truncated`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, text
from agentrun_dsh import launch

_SUBJECTS = ("command", "pattern", "url", "description", "name")
_PATHS = ("file_path", "path")
#: The line that dsh itself adds to the output of a command that failed.
_FAILED = re.compile(r"^\[(exit code: -?\d+|killed by signal: \w+)\]\Z", re.MULTILINE)


class Dsh:
    def __init__(self) -> None:
        #: Why the last turn ended. None while one is open.
        self._reason: Json | None = None
        self._final = False
        self._error: str | None = None
        #: A truncated message. If it is the last one, `final` has the complete text.
        self._cut = ""
        self._commands: set[str] = set()
        #: The description of each subagent that was asked for and has not started yet.
        self._asked: dict[str, str] = {}
        self._subagents: set[str] = set()

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        if self._cut and message.get("type") in ("text", "tool_call", "error", "final"):
            whole = text(message, "text") if message.get("type") == "final" else None
            yield plugin.Said(whole if whole and whole.startswith(self._cut) else self._cut)
            self._cut = ""
        match message:
            case {"type": "session", "sessionId": str(session)}:
                yield plugin.Session(session)
            case {"type": "text", "text": str(said), "truncated": True}:
                self._cut = said
            case {"type": "text", "text": str(said)}:
                yield plugin.Said(said)
            case {"type": "tool_call", "callId": str(id), "tool": str(name)}:
                yield self._tool_call(id, name, message.get("input"))
            case {"type": "tool_result", "callId": str(id)}:
                yield replace(self._tool_result(id, message), output=message.get("result"))
            case {"type": "status", "phase": "turn_start"}:
                self._reason = None
            case {"type": "status", "phase": "step_end"}:
                yield from _usage(message)
            case {"type": "status", "phase": "turn_end", "reason": dict(reason)}:
                self._reason = reason
            case {"type": "agentrun_subagent_start", "id": str(id)}:
                self._subagents.add(id)
                description = self._asked.pop(next(iter(self._asked), ""), "")
                yield plugin.SubagentStarted(id, text(message, "kind") or "subagent", description)
                yield plugin.Busy(True)
            case {"type": "agentrun_subagent_end", "id": str(id)}:
                self._subagents.discard(id)
                yield plugin.SubagentEnded(id, failed=message.get("reason") != "completed")
                yield plugin.Busy(bool(self._subagents))
            case {"type": "error"}:
                self._error = text(message, "message") or "dsh failed"
                yield plugin.Done()
            case {"type": "final"}:
                self._final = True
                yield plugin.Done(text(message, "text") or None)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        kind = text(self._reason, "kind")
        if kind == "error":
            detail = text(self._reason, "error", "message") or "the turn failed"
            return plugin.failed(detail, count(self._reason, "error", "status"))
        if kind == "max-tokens":
            return Failure("model", "the last answer was cut off at the model's output limit")
        if self._error:
            return Failure("agent", self._error)
        if kind and kind != "completed":
            return Failure("agent", f"dsh ended its turn as {kind}")
        if not (kind and self._final):
            # A start-up error is printed in the middle of a stack trace.
            cause = re.search(r"^Error: dsh: (.+)", exit.stderr, re.MULTILINE)
            return plugin.unfinished("dsh", plugin.Exit(exit.code, cause[1]) if cause else exit)
        return Failure("agent", f"dsh exited {exit.code} after its turn") if exit.code else None

    def _tool_call(self, id: str, name: str, input: object) -> plugin.ToolStarted:
        subject = next(filter(None, (text(input, key) for key in _SUBJECTS)), "")
        match input:
            case {"queries": [str(query), *_]}:
                subject = query
        paths = () if subject else tuple(filter(None, (text(input, key) for key in _PATHS)))
        if name == "bash":
            self._commands.add(id)
        elif name in ("subagent", "subagent_fork"):
            self._asked[id] = subject
        return plugin.ToolStarted(id, name, subject, paths, input=input)

    def _tool_result(self, id: str, line: Json) -> plugin.ToolEnded:
        self._asked.pop(id, None)
        is_command = id in self._commands
        self._commands.discard(id)
        if line.get("status") == "error" or not is_command:
            return plugin.ToolEnded(id, line.get("status") == "error")
        if line.get("truncated"):  # the exit code was in the part that was cut
            return plugin.ToolEnded(id)
        return plugin.ToolEnded(id, bool(_FAILED.search(text(line, "result") or "")))


def _usage(step: Json) -> Iterator[plugin.Used]:
    counts = plugin.Counts(
        input_tokens=count(step, "usage", "inputTokens"),
        output_tokens=count(step, "usage", "outputTokens"),
        cache_read_tokens=count(step, "usage", "cacheReadTokens"),
        cache_write_tokens=count(step, "usage", "cacheWriteTokens"),
    )
    if counts.tokens:
        yield plugin.Used(counts, context_tokens=counts.prompt_tokens)
