"""Reads `gemini --output-format stream-json`. Success needs a `result` with status `success`.

gemini also reports success when an answer was cut off at the length limit. The gateway detects
that.
"""

import re
from collections.abc import Iterator
from typing import Literal

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, text
from agentrun_gemini import launch

_SHELL = "run_shell_command"
_GREETING = re.compile(r"^YOLO mode is enabled\..*", re.MULTILINE)
_SUBJECTS = ("command", "pattern", "url", "query", "prompt", "name", "title")
_PATHS = ("file_path", "dir_path")


class Gemini:
    def __init__(self) -> None:
        #: The message so far. It comes in pieces, and nothing marks its end but the next event.
        self._pieces: list[str] = []
        self._tools: dict[str, str] = {}
        self._result: Json | None = None
        #: The last error message, unless the agent has acted since. It is why the agent stopped.
        self._notice: str | None = None
        self._last_act: Literal["message", "tool"] | None = None

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        if message.get("type") in ("tool_use", "tool_result", "error", "result") and self._pieces:
            yield plugin.Said("".join(self._pieces))
            self._pieces.clear()
        match message:
            case {"type": "init", "session_id": str(session)}:
                yield plugin.Session(session)
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                self._pieces.append(piece)
                self._last_act, self._notice = "message", None
            case {"type": "tool_use", "tool_id": str(id), "tool_name": str(name)}:
                self._tools[id], self._last_act, self._notice = name, "tool", None
                yield from _tool_use(id, name, message.get("parameters"))
            case {"type": "tool_result", "tool_id": str(id)}:
                name, error = self._tools.pop(id, ""), message.get("status") == "error"
                if name == "invoke_agent":
                    yield plugin.SubagentEnded(id, failed=error)
                denied = text(message, "error", "type") == "policy_violation"
                # A command is a success here whatever its exit code.
                failed = error or (None if name == _SHELL else False)
                output = text(message, "output") or text(message, "error", "message")
                yield plugin.ToolEnded(id, failed, denied, output)
            case {"type": "error", "message": str(notice)}:
                self._notice = notice
                yield plugin.Warned(notice)
            case {"type": "result"}:
                self._result = message
                if message.get("status") == "success" and self._last_act == "tool":
                    yield plugin.Warned("gemini ended after a tool, without an answer")
                yield from _usage(message.get("stats"))
                yield plugin.Done()

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        if self._result is None:
            return plugin.unfinished(
                "gemini", plugin.Exit(exit.code, _GREETING.sub("", exit.stderr))
            )
        # It also reports success when it gave up, as on finding itself in a loop.
        if self._result.get("status") != "success" or self._notice:
            # The HTTP status is only in the message text. The gateway reports it.
            detail = text(self._result, "error", "message") or self._notice or "gemini failed"
            return Failure("agent", detail)
        if self._last_act is None:
            cause = "gemini ended without an answer, as it does when the context is too long"
            return Failure("model", f"{cause}; shorten the prompt, or start a new session")
        if exit.code:
            return Failure("agent", f"gemini exited {exit.code} after its result")
        return None


def _tool_use(id: str, name: str, input: object) -> Iterator[Record]:
    subject = next(filter(None, (text(input, key) for key in _SUBJECTS)), "")
    paths = () if subject else tuple(filter(None, (text(input, key) for key in _PATHS)))
    yield plugin.ToolStarted(id, name, subject, paths, input=input)
    if name == "invoke_agent":
        kind = text(input, "agent_name") or "generalist"
        yield plugin.SubagentStarted(id, kind, subject.strip().partition("\n")[0][:120])


def _usage(stats: object) -> Iterator[plugin.Used]:
    """gemini's input count includes the cache. Thoughts are only in its total, not its output."""
    models = stats.get("models") if isinstance(stats, dict) else None
    for model, used in models.items() if isinstance(models, dict) else ():
        taken, cached = count(used, "input_tokens"), count(used, "cached")
        output, total = count(used, "output_tokens"), count(used, "total_tokens")
        counts = plugin.Counts(
            input_tokens=taken and max(0, taken - (cached or 0)),
            output_tokens=max(output or 0, total - taken) if total and taken else output,
            cache_read_tokens=cached,
        )
        if counts.tokens:
            yield plugin.Used(counts, model)
