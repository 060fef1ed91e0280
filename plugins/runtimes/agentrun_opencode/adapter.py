"""Reads `opencode run --format json`. It has no final event: the last step's reason decides.

A step is one model call and the tools that it asked for. Tools are reported only after they end,
so an open step is what shows that opencode is at work.
"""

from collections.abc import Iterator

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, number, objects, text
from agentrun_opencode import launch

_SUBJECTS = ("command", "pattern", "url", "query", "description", "name")
#: How the error of a tool call starts if a permission was refused. Nothing else marks it.
_DENIALS = ("The user has specified a rule which prevents you", "The user rejected permission")


class OpenCode:
    def __init__(self) -> None:
        #: Why the last step ended. None while one is open.
        self._reason: str | None = None
        self._failure: Failure | None = None
        #: It recovered from an error, for example by compacting the context. It still exits 1.
        self._recovered = False

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        if session := text(message, "sessionID"):
            yield plugin.Session(session)
        match message:
            # Synthetic text is opencode's own prompt to continue, after a step that only
            # summarised.
            case {"type": "step_start"} | {"type": "text", "part": {"synthetic": True}}:
                self._reason = None
                yield plugin.Busy(True)
            case {"type": "text", "part": {"text": str(said)}}:
                yield plugin.Said(said)
            case {"type": "tool_use", "part": {"callID": str(id), "tool": str(name)} as part}:
                yield from _tool(id, name, part.get("state"))
            case {"type": "step_finish", "part": dict(part)}:
                self._reason = text(part, "reason")
                yield plugin.Busy(False)
                yield from _usage(part)
                if self._reason == "stop":
                    self._recovered |= self._failure is not None
                    self._failure = None
                    yield plugin.Done()
            case {"type": "error", "error": error}:
                detail = text(error, "data", "message") or text(error, "name") or "opencode failed"
                self._failure = self._failure or plugin.failed(
                    detail, count(error, "data", "statusCode")
                )
                yield plugin.Busy(False)

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        if self._failure:
            return self._failure
        if self._reason in ("length", "content-filter"):
            return Failure("model", f"the last answer was cut off ({self._reason})")
        if self._reason != "stop":
            return plugin.unfinished("opencode", exit)
        if exit.code and not (self._recovered and exit.code == 1):
            return Failure("agent", f"opencode exited {exit.code} after its turn")
        return None


def _tool(id: str, name: str, state: object) -> Iterator[Record]:
    subject = next(filter(None, (text(state, "input", key) for key in _SUBJECTS)), "")
    patched = (text(file, "filePath") for file in objects(state, "metadata", "files"))
    paths = tuple(filter(None, (text(state, "input", "filePath"), *patched)))
    error = text(state, "status") == "error" or name == "invalid"
    if name == "bash":  # a command that was killed has no exit code
        error = error or count(state, "metadata", "exit") != 0
    input = state.get("input") if isinstance(state, dict) else None
    yield plugin.ToolStarted(id, name, subject, paths, input=input)
    if name == "task":
        start, end = count(state, "time", "start"), count(state, "time", "end")
        kind = text(state, "input", "subagent_type") or "general"
        yield plugin.SubagentStarted(id, kind, subject, text(state, "metadata", "model", "modelID"))
        yield plugin.SubagentEnded(id, error, max(0, end - start) if start and end else None)
    cause = text(state, "error") or ""
    yield plugin.ToolEnded(id, error, cause.startswith(_DENIALS), cause or text(state, "output"))


def _usage(step: Json) -> Iterator[plugin.Used]:
    """opencode's output count leaves out reasoning."""
    output = count(step, "tokens", "output")
    reasoning = count(step, "tokens", "reasoning") or 0
    counts = plugin.Counts(
        input_tokens=count(step, "tokens", "input"),
        output_tokens=None if output is None else output + reasoning,
        cache_read_tokens=count(step, "tokens", "cache", "read"),
        cache_write_tokens=count(step, "tokens", "cache", "write"),
        # It gives 0 for a model whose price it does not know.
        cost_usd=number(step, "cost") or None,
    )
    if counts.tokens:
        yield plugin.Used(counts, context_tokens=counts.prompt_tokens)
