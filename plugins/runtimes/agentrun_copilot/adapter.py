"""Reads `copilot --output-format json`. Success needs an answer, and a `result` with code 0."""

import re
from collections.abc import Iterator

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, objects, text
from agentrun_copilot import launch

_SUBJECTS = ("command", "pattern", "url", "query", "description", "skill")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)


class Copilot:
    def __init__(self) -> None:
        self._result: Json | None = None
        #: The main agent's last error, unless it has answered since.
        self._error: Json | None = None
        self._has_acted = False
        #: The id of the tool call that started each subagent, by the CLI's id for the subagent.
        self._subagents: dict[str | None, str] = {}

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        data, agent = message.get("data"), text(message, "agentId")
        id, parent = text(data, "toolCallId"), self._subagents.get(agent) if agent else None
        match text(message, "type"):
            case "assistant.message":
                said = text(data, "content")
                if not agent and (said or objects(data, "toolRequests")):
                    self._has_acted, self._error = True, None
                if said:
                    yield plugin.Said(said, parent)
            case "tool.execution_start" if id:
                yield _tool_started(id, message["data"], parent)
            case "tool.execution_complete" if id:
                yield _tool_ended(id, message["data"])
            case "subagent.started" if id:
                self._subagents[agent] = id
                kind = text(data, "agentName") or "general-purpose"
                description = text(data, "agentDescription") or ""
                yield plugin.SubagentStarted(id, kind, description, text(data, "model"))
            case "subagent.completed" | "subagent.failed" as kind if id:
                yield plugin.SubagentEnded(id, failed=kind == "subagent.failed")
            case "session.error" if not agent:
                self._error = message
            case "result":
                self._result = message
                if session := text(message, "sessionId"):
                    yield plugin.Session(session)
                yield plugin.Done()
            case kind:
                yield from _warnings(kind, data)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        if self._error:
            detail = text(self._error, "data", "message") or "copilot failed"
            return plugin.failed(detail, count(self._error, "data", "statusCode"))
        if self._result is None:
            return plugin.unfinished("copilot", exit)
        if (code := exit.code or count(self._result, "exitCode")) != 0:
            return Failure("agent", f"copilot ended its turn with the exit code {code}")
        if not self._has_acted:
            return Failure("agent", "copilot ended its turn without a word or a tool call")
        return None


def _tool_started(id: str, call: Json, parent: str | None) -> plugin.ToolStarted:
    name, input = text(call, "toolName") or "tool", call.get("arguments")
    subject = next(filter(None, (text(input, key) for key in _SUBJECTS)), "")
    paths = [] if subject else [text(input, "path")]
    if name == "apply_patch":
        paths = _PATCHED_FILE.findall(text(input) or text(input, "input") or "")
    named = tuple(filter(None, paths))
    return plugin.ToolStarted(id, name, subject, named, parent=parent, input=input)


def _tool_ended(id: str, call: Json) -> plugin.ToolEnded:
    # A command that ran is a success here, whatever its exit code.
    failed = call.get("success") is False or bool(count(call, "shellExecution", "exitCode"))
    output = text(call, "error", "message") or text(call, "result", "content")
    return plugin.ToolEnded(id, failed, text(call, "error", "code") == "denied", output)


def _warnings(kind: str | None, data: object) -> Iterator[plugin.Warned]:
    if kind == "session.warning" and (warning := text(data, "message")):
        yield plugin.Warned(warning)
    if kind == "session.mcp_server_status_changed" and text(data, "status") == "failed":
        name, cause = text(data, "serverName"), text(data, "error") or "failed"
        yield plugin.Warned(f"copilot has no tools from the MCP server {name} ({cause})")
