"""Turns events into a tree of spans that follows OpenTelemetry's conventions for generative AI.

Spans get ids, names, counts and kinds of failure. No prompt, message, command, path or output is
read from an event.
"""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentrun import events
from agentrun.plugin import Counts
from agentrun.plugin.observer import Event, Origin

if TYPE_CHECKING:
    from agentrun import Receipt

Attributes = dict[str, Any]

_MS = 1_000_000
_MAX_TEXT = 200
#: The conventions' names for the model services that agentrun names differently.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "chatgpt": "openai",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_GOOD = ("finished", "pass", "unchanged")


@dataclass
class _Open:
    """A batch, a delegation or a run that has not ended."""

    span: Span
    origin: Origin
    provider: str | None = None
    #: A run's open tools, and all its subagents. A subagent may have its tool's id.
    tools: dict[str, Span] = field(default_factory=dict)
    subagents: dict[str | None, Span] = field(default_factory=dict)
    #: The calls of subagents that the CLI has not announced. Some do so late, and some never.
    early_calls: dict[str, list[events.ModelCall]] = field(default_factory=dict)
    #: The subagents that have calls.
    callers: set[str | None] = field(default_factory=set)
    #: The statuses of a batch's tasks.
    statuses: Counter[str] = field(default_factory=Counter)


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        #: By the invocation, and the id of the batch, delegation or run.
        self._open: dict[tuple[str | None, str | None], _Open] = {}

    def begin(self, origin: Origin, time: str) -> _Open:
        key = (origin.invocation, origin.delegation or origin.batch)
        if key in self._open:  # a batch's task begins again after it has waited for a quota
            return self._open[key]
        kind = "delegation" if origin.delegation else "batch"
        attributes = {"gen_ai.workflow.name": kind, **_ids(origin)}
        span = self._start("invoke_workflow", kind, self._parent(origin), _ns(time), attributes)
        self._open[key] = opened = _Open(span, origin)
        return opened

    def add(self, event: Event, origin: Origin) -> None:
        if event.type == "receipt":
            self._end_delegation(cast("Receipt", event), origin)
        elif isinstance(event, events.Start):
            self._start_run(event, origin)
        elif isinstance(event, events.End):
            self._end_run(event, origin)
        elif run := self._open.get((origin.invocation, origin.run)):
            self._add_to_run(event, run)

    def end_invocation(self, origin: Origin, time: str) -> None:
        """End what has no last event: a batch, a worker's part of a delegation, or what broke."""
        for key in [key for key in self._open if key[0] == origin.invocation]:
            opened, counts = self._open.pop(key), {}
            if opened.statuses:
                passed = sum(opened.statuses[status] for status in _GOOD)
                counts = {"agentrun.tasks": opened.statuses.total(), "agentrun.passed": passed}
            _end(opened.span, _ns(time), None, counts)

    def _start_run(self, event: events.Start, origin: Origin) -> None:
        service = event.auth.service or event.auth.source
        provider = _PROVIDERS.get(service, service)
        attributes = {
            "gen_ai.agent.name": event.runtime,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": event.model,
            "agentrun.sandbox": event.sandbox,
            **_ids(origin),
        }
        parent = self._parent(origin)
        span = self._start("invoke_agent", event.runtime, parent, _ns(event.time), attributes)
        self._open[origin.invocation, origin.run] = _Open(span, origin, provider)

    def _end_run(self, event: events.End, origin: Origin) -> None:
        now = _ns(event.time)
        if run := self._open.pop((origin.invocation, origin.run), None):
            span = run.span
            self._add_remaining_calls(run, now)
        else:  # it was rejected
            span = self._start("invoke_agent", None, self._parent(origin), now, _ids(origin))
        attributes = {"agentrun.status": event.status, "gen_ai.conversation.id": event.session_id}
        error = None if event.status in _GOOD else event.failure or event.status
        _end(span, now, error, attributes | _usage(event.usage))

    def _add_to_run(self, event: Event, run: _Open) -> None:
        now = _ns(event.time)
        match event:
            case events.ToolStart():
                parent = run.subagents.get(event.parent, run.span)
                named = {"gen_ai.tool.name": event.name, "gen_ai.tool.call.id": event.id}
                run.tools[event.id] = self._start("execute_tool", event.name, parent, now, named)
            case events.Tool() if event.id in run.tools:
                error = "denied" if event.denied else "tool_error" if event.error else None
                _end(run.tools.pop(event.id), now, error, {})
            case events.SubagentStart():
                parent = run.tools.get(event.id) or run.subagents.get(event.parent, run.span)
                span = self._start_subagent(run, event.id, event.kind, parent, now)
                span.set_attributes(_cleaned({"gen_ai.request.model": event.model}))
            case events.SubagentEnd() if event.id in run.subagents:
                error = None if event.status in _GOOD else event.status
                _end(run.subagents[event.id], now, error, _usage(event.usage))
            case events.ModelCall(parent=str(id)) if id not in run.subagents:
                run.early_calls.setdefault(id, []).append(event)
            case events.ModelCall():
                self._add_model_call(event, run)

    def _start_subagent(self, run: _Open, id: str, kind: str, parent: Span, now: int) -> Span:
        calls = run.early_calls.pop(id, [])
        start = min([now, *(_ns(call.time) - call.duration_ms * _MS for call in calls)])
        about = {"gen_ai.agent.name": kind, "gen_ai.provider.name": run.provider}
        run.subagents[id] = span = self._start("invoke_agent", kind, parent, start, about)
        for call in calls:
            self._add_model_call(call, run)
        return span

    def _add_remaining_calls(self, run: _Open, now: int) -> None:
        """A CLI may announce a subagent under a longer id or an unrelated one, or not at all."""
        for id, calls in list(run.early_calls.items()):
            idle = [known for known in run.subagents if known and known not in run.callers]
            if same := [known for known in idle if known.endswith(id)] or idle:
                for call in calls:
                    self._add_model_call(replace(call, parent=same[0]), run)
            else:
                self._start_subagent(run, id, "subagent", run.span, now).end(_ns(calls[-1].time))

    def _add_model_call(self, call: events.ModelCall, run: _Open) -> None:
        start = (end := _ns(call.time)) - call.duration_ms * _MS
        models = {
            "gen_ai.provider.name": run.provider,
            "gen_ai.request.model": call.requested_model,
            "gen_ai.response.model": call.model,
            "http.response.status_code": call.status,
        }
        parent = run.subagents.get(call.parent, run.span)
        run.callers.add(call.parent)
        span = self._start("chat", call.requested_model or call.model, parent, start, models)
        error = call.failure or (str(call.status) if call.status >= 400 else None)
        _end(span, end, error, _usage(call))

    def _end_delegation(self, receipt: "Receipt", origin: Origin) -> None:
        key = (origin.invocation, origin.delegation)
        if opened := self._open.get(key):
            self._add_checks(receipt, opened.span)
            now = _ns(receipt.time)
        else:  # it was skipped, or it had ended before
            opened, now = self.begin(origin, time := events.now()), _ns(time)
        del self._open[key]
        if batch := self._open.get((origin.invocation, origin.batch)):
            batch.statuses[receipt.status] += 1
        attributes = {
            "agentrun.status": receipt.status,
            "agentrun.proof": receipt.proof,
            "agentrun.attempts": len(receipt.attempts),
            "agentrun.cost_usd": receipt.usage.cost_usd,
        }
        failure = receipt.attempts[-1].failure if receipt.attempts else None
        error = None if receipt.status in _GOOD else failure or receipt.status
        _end(opened.span, now, error, attributes)

    def _add_checks(self, receipt: "Receipt", parent: Span) -> None:
        for number, attempt in enumerate(receipt.attempts, 1):
            # One without a duration is the result of another attempt's run.
            for check in (each for each in attempt.commands if each.started and each.duration_ms):
                name = check.log.split(".")[-2].rpartition("/")[2].replace("-", " ")  # `check 1`
                attributes = {
                    "agentrun.attempt": number,
                    "agentrun.check.round": check.round,
                    "agentrun.check.tree": check.tree,
                    "process.exit.code": check.exit_code,
                }
                span = self._start(None, name, parent, start := _ns(check.started), attributes)
                failed = check.tree == "result" and not check.passed  # a proof expects failures
                cause = check.resource_limit or ("timeout" if check.timed_out else "exit_code")
                _end(span, start + check.duration_ms * _MS, cause if failed else None, {})

    def _parent(self, origin: Origin) -> Span | None:
        found = (
            self._open.get((origin.invocation, id)) for id in (origin.delegation, origin.batch)
        )
        return next((each.span for each in found if each), None)

    def _start(
        self,
        operation: str | None,
        name: str | None,
        parent: Span | None,
        at: int,
        known: Attributes,
    ) -> Span:
        return self._tracer.start_span(
            " ".join(filter(None, (operation, name)))[:_MAX_TEXT],
            trace.set_span_in_context(parent, Context()) if parent else _inherited_context(),
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            _cleaned({"gen_ai.operation.name": operation, **known}),
            start_time=at,
        )


def _end(span: Span, at: int, error: str | None, attributes: Attributes) -> None:
    span.set_attributes(_cleaned({**attributes, "error.type": error}))
    if error:
        span.set_status(StatusCode.ERROR)
    span.end(at)


def _inherited_context() -> Context:
    carrier = {name: os.environ.get(name.upper(), "") for name in ("traceparent", "tracestate")}
    return TraceContextTextMapPropagator().extract(carrier, Context())


def _ids(origin: Origin) -> Attributes:
    return {
        "agentrun.batch.id": origin.batch,
        "agentrun.task": origin.task,
        "agentrun.delegation.id": origin.delegation,
        "agentrun.run.id": origin.run,
    }


def _usage(counts: Counts) -> Attributes:
    """The conventions count cached tokens as input too."""
    return {
        "gen_ai.usage.input_tokens": None if counts.input_tokens is None else counts.prompt_tokens,
        "gen_ai.usage.output_tokens": counts.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": counts.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": counts.cache_write_tokens,
        "agentrun.cost_usd": counts.cost_usd,
    }


def _cleaned(attributes: Attributes) -> Attributes:
    """Drop what is unknown, and shorten text."""
    known = {name: value for name, value in attributes.items() if value is not None}
    return {n: value[:_MAX_TEXT] if isinstance(value, str) else value for n, value in known.items()}


def _ns(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000) * _MS
