"""Reads `codex exec --json`. Success needs `turn.completed`; an `error` line is only a notice."""

from collections.abc import Iterator
from dataclasses import replace

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, objects, text
from agentrun_codex import launch

_INPUTS = ("command", "changes", "server", "tool", "arguments", "query")


class Codex:
    def __init__(self) -> None:
        self._completed = False
        self._failure: Failure | None = None

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        match message:
            case {"type": "item.started" | "item.completed" as stage, "item": dict(item)}:
                yield from _item(item, ended=stage == "item.completed")
            case {"type": "thread.started", "thread_id": str(session)}:
                yield plugin.Session(session)
            case {"type": "turn.started"}:
                self._completed = False
            case {"type": "turn.completed"}:
                self._completed, self._failure = True, None
                if isinstance(message.get("usage"), dict):
                    yield plugin.Used(_counts(message["usage"]), cumulative=True)
                yield plugin.Done()
            case {"type": "turn.failed"}:
                # The HTTP status is only in the message text. The gateway reports it.
                self._failure = Failure("agent", text(message, "error", "message") or "turn failed")
                yield plugin.Done()

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        if self._failure or not self._completed:
            return self._failure or plugin.unfinished("codex", exit)
        return Failure("agent", f"codex exited {exit.code} after its turn") if exit.code else None


def _item(item: Json, *, ended: bool) -> Iterator[Record]:
    if item.get("type") == "web_search" and not ended:
        return  # its query is known only at the end
    if tool := _tool(item):
        # The host drops a second start, and some items come only once they have ended.
        yield replace(tool, input={key: item[key] for key in _INPUTS if key in item})
        if ended:
            status = item.get("status")
            error = status in ("failed", "declined") or bool(count(item, "exit_code"))
            output = item.get("aggregated_output", item.get("error") or item.get("result"))
            yield plugin.ToolEnded(tool.id, error, status == "declined", output)
    elif item.get("type") == "collab_tool_call":
        yield plugin.Busy(not ended)  # it waits for a subagent, whose tools do not show
    elif ended and item.get("type") == "agent_message" and (said := text(item, "text")):
        yield plugin.Said(said)
    elif ended and item.get("type") == "error" and (notice := text(item, "message")):
        yield plugin.Warned(notice)


def _tool(item: Json) -> plugin.ToolStarted | None:
    match item:
        case {"id": str(id), "type": "command_execution" as name}:
            return plugin.ToolStarted(id, name, text(item, "command") or "", label="shell")
        case {"id": str(id), "type": "file_change" as name}:
            paths = (text(change, "path") for change in objects(item, "changes"))
            return plugin.ToolStarted(id, name, paths=tuple(filter(None, paths)), label="patch")
        case {"id": str(id), "type": "mcp_tool_call" as name}:
            subject = ".".join(filter(None, (text(item, "server"), text(item, "tool"))))
            return plugin.ToolStarted(id, name, subject, label="mcp")
        case {"id": str(id), "type": "web_search" as name}:
            return plugin.ToolStarted(id, name, text(item, "query") or "")
    return None


def _counts(usage: Json) -> plugin.Counts:
    """codex's input includes what was read from the cache and written to it."""
    read, written = count(usage, "cached_input_tokens"), count(usage, "cache_write_input_tokens")
    taken = count(usage, "input_tokens")
    return plugin.Counts(
        input_tokens=taken and max(0, taken - (read or 0) - (written or 0)),
        output_tokens=count(usage, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
