"""Reads Claude Code's stream. Success needs a `result` that is not an error."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentrun import plugin
from agentrun.plugin import Failure, Json, Record, count, number, objects, text
from agentrun_claude_code import launch
from agentrun_claude_code.answer import AnswerParts

if TYPE_CHECKING:
    from agentrun_claude_code.token_limit import TokenLimit

_SUBAGENT_TOOLS = ("Agent", "Task")
_SUBJECTS = ("command", "pattern", "url", "query", "description", "skill")
_PATHS = ("file_path", "notebook_path")
#: Older releases have no `permission_denied` line, and say so only in the tool's result.
_DENIAL = re.compile(r"Permission to use .* has been denied\.", re.DOTALL)
_LIMITS: dict[str | None, plugin.Limit] = {"max_turns": "max_turns", "budget_exhausted": "max_cost"}


class ClaudeCode:
    def __init__(self) -> None:
        self._result: Json | None = None
        #: Each agent's last message. One message comes as several lines, each with its usage.
        self._counted: dict[str | None, str | None] = {}
        #: Usage reported per model since the last result, whose own figures include it.
        self._reported: dict[str | None, plugin.Counts] = {}
        self._subagents: set[str] = set()
        self._token_limit: TokenLimit | None = None
        #: The last line from any model was the main agent's, and text.
        self._has_answered = False
        self._parts = AnswerParts()
        self._denied: set[str] = set()

    def plan(self, invocation: plugin.Invocation) -> plugin.Launch:
        if "max_tokens" not in invocation.limits:
            return launch.plan(invocation)
        from agentrun_claude_code.token_limit import TokenLimit

        self._token_limit = TokenLimit(int(invocation.limits["max_tokens"]))
        return self._token_limit.amend(launch.plan(invocation))

    def translate(self, message: Json) -> Iterator[Record]:
        if self._token_limit:
            yield from self._token_limit.translate(message)
        self._parts.read(message)
        kind = message.get("type")
        if kind == "assistant":
            yield from self._assistant(message)
        elif kind == "user":
            yield from self._tool_results(message)
        elif kind == "result":
            yield from self._finish(message)
        elif message.get("subtype") == "init":
            yield from _init(message)
        elif message.get("subtype") == "permission_denied":
            self._denied.add(text(message, "tool_use_id") or "")

    def conclude(self, exit: plugin.Exit) -> Failure | None:
        result = self._result
        if result is None:
            return plugin.unfinished("claude", exit)
        if self._answered_at_budget(result):
            return None
        reason = text(result, "terminal_reason") or "completed"
        if result.get("is_error") or result.get("subtype") != "success" or reason != "completed":
            errors = result.get("errors")
            said = "; ".join(map(str, errors)) if isinstance(errors, list) else None
            detail = said or text(result, "result") or text(result, "subtype") or reason
            return plugin.failed(detail, count(result, "api_error_status"))
        if result.get("stop_reason") in ("max_tokens", "refusal"):
            return Failure("model", f"the last answer was cut off ({result['stop_reason']})")
        if exit.code:
            return Failure("agent", f"claude exited {exit.code} after its result")
        return None

    def _answered_at_budget(self, result: Json) -> bool:
        """Whether the call that used up the budget gave the final answer, which is a success."""
        ending = (result.get("terminal_reason"), result.get("stop_reason"))
        return self._has_answered and ending == ("budget_exhausted", "end_turn")

    def _assistant(self, line: Json) -> Iterator[Record]:
        parent, message = text(line, "parent_tool_use_id"), line.get("message")
        model = text(message, "model")
        if model == "<synthetic>":  # the CLI's own error text, which the result repeats
            return
        for block in objects(message, "content"):
            self._has_answered = parent is None and block.get("type") == "text"
            if block.get("type") == "text" and (said := text(block, "text")):
                yield plugin.Said(said, parent)
            elif block.get("type") == "tool_use":
                yield from self._tool_use(block, parent)
        id = text(message, "id")
        # The output count here is from the start of the answer, so it is read from the result.
        counts = replace(_counts(message), output_tokens=None)
        if counts.input_tokens is not None and self._counted.get(parent, "") != id:
            self._counted[parent] = id
            self._reported[model] = self._reported.get(model, plugin.Counts()) + counts
            yield plugin.Used(counts, model, parent, context_tokens=counts.tokens)

    def _tool_use(self, block: Json, parent: str | None) -> Iterator[Record]:
        id, name, input = text(block, "id"), text(block, "name"), block.get("input")
        if not (id and name):
            return
        subject = next(filter(None, (text(input, key) for key in _SUBJECTS)), "")
        paths = tuple(filter(None, (text(input, key) for key in _PATHS)))
        yield plugin.ToolStarted(id, name, subject, paths, parent=parent, input=input)
        if name in _SUBAGENT_TOOLS:
            self._subagents.add(id)
            kind = text(input, "subagent_type") or "general-purpose"
            yield plugin.SubagentStarted(id, kind, subject, text(input, "model"), parent)

    def _tool_results(self, line: Json) -> Iterator[Record]:
        for block in objects(line, "message", "content"):
            if block.get("type") == "tool_result" and (id := text(block, "tool_use_id")):
                error = block.get("is_error") is True
                if id in self._subagents:
                    self._subagents.remove(id)
                    self._counted.pop(id, None)
                    yield plugin.SubagentEnded(id, failed=error)
                says_denied = error and bool(_DENIAL.fullmatch(text(block, "content") or ""))
                denied = says_denied or id in self._denied
                yield plugin.ToolEnded(id, error, denied, block.get("content"))
                self._denied.discard(id)

    def _finish(self, result: Json) -> Iterator[Record]:
        self._result = result
        limit = _LIMITS.get(text(result, "terminal_reason"))
        if limit and not self._answered_at_budget(result):
            yield plugin.LimitReached(limit)
        for model, counts in _totals(result).items():
            # Messages name a model without the suffix of its long-context form, as in `[1m]`.
            name = model.partition("[")[0] if model else next(iter(self._reported), None)
            yield plugin.Used(counts - self._reported.pop(name, plugin.Counts()), name)
        self._reported.clear()
        if result.get("structured_output") is not None:
            yield plugin.Done(json.dumps(result["structured_output"], ensure_ascii=False))
        elif result.get("is_error"):
            yield plugin.Done()
        else:
            yield plugin.Done(self._parts.joined or text(result, "result"))


def _init(line: Json) -> Iterator[Record]:
    if session := text(line, "session_id"):
        yield plugin.Session(session)
    for server in objects(line, "mcp_servers"):
        name, status = text(server, "name"), text(server, "status")
        if name and status in ("failed", "needs-auth"):
            yield plugin.Warned(f"claude has no tools from the MCP server {name} ({status})")


def _totals(result: Json) -> dict[str | None, plugin.Counts]:
    """This turn's usage by model. `modelUsage` and `total_cost_usd` grow across resumes."""
    by_model: Any = result.get("model_usage_since_last_result")
    if isinstance(by_model, dict):
        return {
            model: plugin.Counts(
                input_tokens=count(used, "inputTokens"),
                output_tokens=count(used, "outputTokens"),
                cache_read_tokens=count(used, "cacheReadInputTokens"),
                cache_write_tokens=count(used, "cacheCreationInputTokens"),
                cost_usd=number(used, "costUSD"),
            )
            for model, used in by_model.items()
        }
    return {None: counts} if (counts := _counts(result)).tokens else {}


def _counts(message: object) -> plugin.Counts:
    return plugin.Counts(
        input_tokens=count(message, "usage", "input_tokens"),
        output_tokens=count(message, "usage", "output_tokens"),
        cache_read_tokens=count(message, "usage", "cache_read_input_tokens"),
        cache_write_tokens=count(message, "usage", "cache_creation_input_tokens"),
    )
