"""Turns a runtime's lines into events, through its adapter. It does no I/O.

Whatever the adapter yields, events come in order, and each start has exactly one end.
"""

import itertools
import json
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import field
from typing import Literal

from agentrun import events, plugin
from agentrun._base.paths import within
from agentrun._base.sanitize import shortened
from agentrun._base.usage import Counts, Totals
from agentrun._base.valueclass import valueclass
from agentrun.loading.typecheck import check
from agentrun.plugin import Adapter, Exit, Failure
from agentrun.redact import Redactor
from agentrun.transcript.tools import SUMMARY_LENGTH

# strict=False: a raw control character inside a string is no reason to lose the line.
_decode = json.JSONDecoder(strict=False).decode

Shares = defaultdict[str | None, Counts]
_Status = Literal["finished", "failed", "interrupted"]


@valueclass()
class _Subagent:
    started: float = field(default_factory=time.monotonic)
    shares: Shares = field(default_factory=lambda: Shares(Counts))


class Translator:
    def __init__(
        self,
        adapter: Adapter,
        cwd: str,
        redactor: Redactor,
        baseline: Counts | None = None,
        record: Callable[[events.Event, object], None] = lambda event, content: None,
    ) -> None:
        """`baseline` is the running total that the runtime last reported for this session.

        `record` gets the agent's events, each with a tool's whole input or output, or None.
        """
        self._record = record
        self._adapter = adapter
        self._cwd = cwd
        self._redactor = redactor
        self._tools: dict[str, events.ToolStart] = {}
        self._subagents: dict[str, _Subagent] = {}
        self._subagent_numbers = itertools.count(1)
        self._adapter_busy = False
        self._shares = Shares(Counts)
        self._last_text: str | None = None
        self._answer: str | None = None
        #: New events and input for the runtime. The caller removes what it has sent.
        self.events: list[events.Event] = []
        self.input = bytearray()
        self.input_closed = False
        self.running_total = baseline or Counts()
        self.session: str | None = None
        #: Whether the runtime has reported its result.
        self.done = False
        self.worked_after_done = False
        #: The limit that stopped the runtime, if the adapter enforces the limits.
        self.limit: plugin.Limit | None = None
        #: Set when the adapter raised. No later line is translated.
        self.fault: Failure | None = None

    @property
    def result(self) -> str | None:
        return self._last_text if self._answer is None else self._answer

    @property
    def usage(self) -> Totals:
        return Totals.of(self._shares.items())

    @property
    def busy(self) -> bool:
        return bool(self._tools) or self._adapter_busy

    def feed(self, line: bytes) -> None:
        try:
            message = _decode(line.decode(errors="replace").removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return
        if type(message) is dict and not self.fault:
            try:
                for record in self._adapter.translate(message):
                    check(record, plugin.Record, "a record")
                    self._apply(record)
            except (Exception, SystemExit) as error:
                self.fault = _adapter_fault(error)

    def conclude(self, exit: Exit) -> Failure | None:
        """Close the open tools and subagents, and return the adapter's verdict."""
        for id in reversed(list(self._tools)):
            self._end_tool(plugin.ToolEnded(id))
        for id in reversed(list(self._subagents)):
            self._end_subagent(id, "interrupted")
        try:
            failure = self.fault or self._adapter.conclude(exit)
            if failure is not None:
                check(failure, Failure, "a Failure or None")
        except (Exception, SystemExit) as error:
            self.fault = failure = _adapter_fault(error)
        if failure and failure is not self.fault and exit.code == 128 + signal.SIGKILL:
            hint = "137 means that it was killed by SIGKILL, often for lack of memory"
            return Failure(failure.kind, f"{failure.detail}; {hint}", failure.retry_after_s)
        return failure

    def _apply(self, record: plugin.Record) -> None:
        match record:
            case plugin.Said() if record.text.strip():
                self._add_text(record)
            case plugin.ToolStarted() if record.id not in self._tools:
                self._start_tool(record)
            case plugin.ToolEnded():
                self._end_tool(record)
            case plugin.Used():
                self._add_usage(record)
            case plugin.SubagentStarted() if record.id not in self._subagents:
                self._subagents[record.id] = _Subagent()
                number = next(self._subagent_numbers)
                self._emit(events.SubagentStart(number=number, **vars(record)))
            case plugin.SubagentEnded():
                status: _Status = "failed" if record.failed else "finished"
                self._end_subagent(record.id, status, record.duration_ms)
            case plugin.Session():
                self.session = self.session or record.id  # the agent could forge a later one
            case plugin.Busy():
                self._adapter_busy = record.busy
            case plugin.Warned():
                self.events.append(events.Notice(message=record.message))
            case plugin.LimitReached():
                self.limit = self.limit or record.limit
            case plugin.Done():
                self.done, self._answer = True, record.result
                self.worked_after_done = self._adapter_busy = False
            case plugin.Send():
                self.input += events.json_line(record.message).encode() + b"\n"
            case plugin.CloseInput():
                self.input_closed = True

    def _add_text(self, record: plugin.Said) -> None:
        self.worked_after_done = self.done
        if record.parent is None:
            self._last_text = record.text
        self._emit(events.Text(parent=record.parent, text=record.text))

    def _start_tool(self, record: plugin.ToolStarted) -> None:
        self.worked_after_done = self.done
        self._tools[record.id] = start = events.ToolStart(
            id=record.id, parent=record.parent, name=record.name, summary=self._summary(record)
        )
        known = {"subject": record.subject, "paths": list(record.paths)}
        known = {name: value for name, value in known.items() if value}
        self._emit(start, (known or None) if record.input is None else record.input)

    def _end_tool(self, record: plugin.ToolEnded) -> None:
        if start := self._tools.pop(record.id, None):
            shared = vars(start) | {"time": events.now()}
            end = events.Tool(**shared, denied=record.denied, error=record.error)
            self._emit(end, record.output)

    def _add_usage(self, record: plugin.Used) -> None:
        counts, model = record.counts, record.model
        if record.cumulative:
            counts, self.running_total = counts - self.running_total, counts
        self._shares[model] += counts
        if subagent := self._subagents.get(record.parent or ""):
            subagent.shares[model] += counts
        usage = events.Usage(
            parent=record.parent, model=model, context_tokens=record.context_tokens, **vars(counts)
        )
        self._emit(usage)

    def _end_subagent(self, id: str, status: _Status, duration_ms: int | None = None) -> None:
        if subagent := self._subagents.pop(id, None):
            for tool in [tool for tool in self._tools.values() if tool.parent == id]:
                self._end_tool(plugin.ToolEnded(tool.id))
            ms = duration_ms or round((time.monotonic() - subagent.started) * 1000)
            usage = Totals.of(subagent.shares.items())
            self._emit(events.SubagentEnd(id=id, status=status, duration_ms=ms, usage=usage))

    def _emit(self, event: events.Event, content: object = None) -> None:
        self.events.append(event)
        self._record(event, content)

    def _summary(self, tool: plugin.ToolStarted) -> str:
        subject = ", ".join(map(self._relative, tool.paths)) if tool.paths else tool.subject
        # Redacted first: a cut could leave the start of a secret that is no longer recognised.
        lines = self._redactor.text(subject).lstrip()[: 2 * SUMMARY_LENGTH].splitlines()
        label = tool.label or tool.name
        summary = f"{label}: {lines[0].rstrip()}" if lines else label
        return shortened(summary, SUMMARY_LENGTH)

    def _relative(self, path: str) -> str:
        whole = os.path.normpath(os.path.join(self._cwd, path))
        return (whole[len(self._cwd) :].lstrip("/") or ".") if within(whole, self._cwd) else path


def _adapter_fault(error: BaseException) -> Failure:
    detail = f"the adapter raised {type(error).__name__}: {error}; update its plugin"
    return Failure("protocol", detail)
