"""Reads `pi --mode json`. pi exits 0 after any error, so the last answer's stop reason decides."""

import re
from collections.abc import Iterator

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, number, objects, text
from agentrun_pi import launch


class Pi:
    def __init__(self) -> None:
        self._settled = False
        self._stop: str | None = None
        self._error: str | None = None

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        return launch.plan(invocation)

    def translate(self, message: Json) -> Iterator[Record]:
        match message:
            case {"type": "message_end", "message": {"role": "assistant"} as answer}:
                yield from self._answer(answer)
            case {"type": "tool_execution_start", "toolCallId": str(id), "toolName": str(name)}:
                args = message.get("args")
                subject = text(args, "command") or text(args, "pattern") or text(args, "url")
                paths = () if subject else tuple(filter(None, [text(args, "path")]))
                yield plugin.ToolStarted(id, name, subject or "", paths, input=args)
            case {"type": "tool_execution_end", "toolCallId": str(id)}:
                code = count(message, "result", "structuredContent", "exit_code")
                error = message.get("isError") is True or bool(code)
                yield plugin.ToolEnded(id, error, output=objects(message, "result", "content"))
            case {"type": "session", "id": str(session)}:
                yield plugin.Session(session)
            case {"entry": {"customType": launch.LIMIT_ENTRY, "data": {"limit": limit}}}:
                if limit in ("max_turns", "max_tokens", "max_cost"):
                    yield plugin.LimitReached(limit)
            case {"type": "agent_settled"}:
                self._settled = True
                yield plugin.Done()

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        if self._stop in ("error", "aborted"):
            detail = self._error or f"the last answer ended as {self._stop}"
            status = re.match(r"[45]\d\d\b", detail)
            return plugin.failed(detail, int(status[0]) if status else None)
        if self._stop == "length":
            return Failure("model", "the last answer was cut off at the model's output limit")
        if self._stop is None and exit.code and launch.MCP in exit.stderr:
            detail = (
                "this pi has no MCP support; install release 0.99 or later, or drop --mcp-config"
            )
            return Failure("incompatible", detail)
        if not self._settled or self._stop != "stop":
            return plugin.unfinished("pi", exit)
        return Failure("agent", f"pi exited {exit.code} after its turn") if exit.code else None

    def _answer(self, answer: Json) -> Iterator[Record]:
        self._settled = False
        self._stop, self._error = text(answer, "stopReason"), text(answer, "errorMessage")
        blocks = objects(answer, "content")
        yield plugin.Said(
            "\n".join(text(b, "text") or "" for b in blocks if b.get("type") == "text")
        )
        counts = plugin.Counts(
            input_tokens=count(answer, "usage", "input"),
            output_tokens=count(answer, "usage", "output"),
            cache_read_tokens=count(answer, "usage", "cacheRead"),
            cache_write_tokens=count(answer, "usage", "cacheWrite"),
            # It gives 0 for a model whose price it does not know.
            cost_usd=number(answer, "usage", "cost", "total") or None,
        )
        if counts.tokens:
            yield plugin.Used(counts, text(answer, "model"), context_tokens=counts.prompt_tokens)
