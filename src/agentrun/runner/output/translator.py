"""Turns a runtime's lines into events, through its adapter. It does no I/O.

Whatever the adapter yields, events come in order: each start has one end, and nothing ends twice.
"""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from agentrun import events, plugin
from agentrun._base.paths import within
from agentrun._base.sanitize import shortened
from agentrun._base.usage import Counts, Totals
from agentrun.loading.typecheck import check
from agentrun.plugin import Adapter, Exit, Failure
from agentrun.redact import Redactor

SUMMARY_LENGTH = 120
# strict=False: a raw control character inside a string is no reason to lose the line.
_decode = json.JSONDecoder(strict=False).decode

Shares = dict[str | None, Counts]
_Status = Literal["finished", "failed", "interrupted"]


@dataclass(frozen=True)
class _Subagent:
    started: float = field(default_factory=time.monotonic)
    shares: Shares = field(default_factory=dict)


class Translator:
    def __init__(
        self, adapter: Adapter, cwd: str, redactor: Redactor, baseline: Counts | None = None
    ) -> None:
        """`baseline` is the running total that the runtime last reported for this session."""
        self._adapter = adapter
        self._cwd = cwd
        self._redactor = redactor
        self._tools: dict[str, events.ToolStart] = {}
        self._subagents: dict[str, _Subagent] = {}
        self._subagents_started = 0
        self._hidden_work = False
        self._shares: Shares = {}
        self._last_text: str | None = None
        self._answer: str | None = None
        #: What the lines have caused, for the caller to take away.
        self.events: list[events.Event] = []
        self.input = bytearray()
        self.input_closed = False
        self.running_total = baseline or Counts()
        self.session: str | None = None
        #: The runtime has had its last word; and whether it went on working after that.
        self.done = False
        self.went_on = False
        #: The limit that stopped the runtime, where the adapter keeps them.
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
        return bool(self._tools) or self._hidden_work

    def feed(self, line: bytes) -> None:
        try:
            message = _decode(line.decode(errors="replace").removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return
        if type(message) is dict and not self.fault:
            try:
                for record in self._adapter.translate(message):
                    check(record, plugin.Record, "a record")
                    _HANDLERS[type(record)](self, record)
            except (Exception, SystemExit) as error:
                self.fault = _adapter_fault(error)

    def conclude(self, exit: Exit) -> Failure | None:
        """The adapter's verdict. Closes what is still open."""
        for id in reversed(list(self._tools)):
            self._end_tool(plugin.ToolEnded(id))
        for id in reversed(list(self._subagents)):
            self._close_subagent(id, "interrupted")
        try:
            failure = self.fault or self._adapter.conclude(exit)
            if failure is not None:
                check(failure, Failure, "a Failure or None")
        except (Exception, SystemExit) as error:
            self.fault = failure = _adapter_fault(error)
        return failure

    def _name_session(self, record: plugin.Session) -> None:
        self.session = self.session or record.id  # a later one could be the agent's own doing

    def _say(self, record: plugin.Said) -> None:
        if record.text.strip():
            self.went_on = self.done
            if record.parent is None:
                self._last_text = record.text
            self.events.append(events.Text(parent=record.parent, text=record.text))

    def _start_tool(self, record: plugin.ToolStarted) -> None:
        if record.id not in self._tools:
            self.went_on = self.done
            start = events.ToolStart(
                id=record.id, parent=record.parent, name=record.name, summary=self._summary(record)
            )
            self._tools[record.id] = start
            self.events.append(start)

    def _end_tool(self, record: plugin.ToolEnded) -> None:
        if start := self._tools.pop(record.id, None):
            self.events.append(
                events.Tool(
                    id=start.id,
                    parent=start.parent,
                    name=start.name,
                    summary=start.summary,
                    denied=record.denied,
                    error=record.error,
                )
            )

    def _use(self, record: plugin.Used) -> None:
        counts, model = record.counts, record.model
        if record.cumulative:
            counts, self.running_total = counts - self.running_total, counts
        _add(self._shares, model, counts)
        if subagent := self._subagents.get(record.parent or ""):
            _add(subagent.shares, model, counts)
        self.events.append(
            events.Usage(
                parent=record.parent,
                model=model,
                context_tokens=record.context_tokens,
                **vars(counts),
            )
        )

    def _start_subagent(self, record: plugin.SubagentStarted) -> None:
        if record.id not in self._subagents:
            self._subagents[record.id] = _Subagent()
            self._subagents_started += 1
            self.events.append(events.SubagentStart(number=self._subagents_started, **vars(record)))

    def _end_subagent(self, record: plugin.SubagentEnded) -> None:
        status: _Status = "failed" if record.failed else "finished"
        self._close_subagent(record.id, status, record.duration_ms)

    def _close_subagent(self, id: str, status: _Status, duration_ms: int | None = None) -> None:
        if subagent := self._subagents.pop(id, None):
            for tool in [tool for tool in self._tools.values() if tool.parent == id]:
                self._end_tool(plugin.ToolEnded(tool.id))
            self.events.append(
                events.SubagentEnd(
                    id=id,
                    status=status,
                    duration_ms=duration_ms or round((time.monotonic() - subagent.started) * 1000),
                    usage=Totals.of(subagent.shares.items()),
                )
            )

    def _note_work(self, record: plugin.Busy) -> None:
        self._hidden_work = record.busy

    def _warn(self, record: plugin.Warned) -> None:
        self.events.append(events.Notice(message=record.message))

    def _note_limit(self, record: plugin.LimitReached) -> None:
        self.limit = self.limit or record.limit

    def _finish(self, record: plugin.Done) -> None:
        self.done, self.went_on, self._answer = True, False, record.result
        self._hidden_work = False

    def _send(self, record: plugin.Send) -> None:
        self.input += events.json_line(record.message).encode() + b"\n"

    def _close_input(self, _: plugin.CloseInput) -> None:
        self.input_closed = True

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


_HANDLERS: dict[type, Callable[[Translator, Any], None]] = {
    plugin.Session: Translator._name_session,
    plugin.Said: Translator._say,
    plugin.ToolStarted: Translator._start_tool,
    plugin.ToolEnded: Translator._end_tool,
    plugin.Used: Translator._use,
    plugin.SubagentStarted: Translator._start_subagent,
    plugin.SubagentEnded: Translator._end_subagent,
    plugin.Busy: Translator._note_work,
    plugin.Warned: Translator._warn,
    plugin.LimitReached: Translator._note_limit,
    plugin.Done: Translator._finish,
    plugin.Send: Translator._send,
    plugin.CloseInput: Translator._close_input,
}


def _adapter_fault(error: BaseException) -> Failure:
    return Failure(
        "protocol", f"the adapter raised {type(error).__name__}: {error}; update its plugin"
    )


def _add(shares: Shares, model: str | None, counts: Counts) -> None:
    shares[model] = shares[model] + counts if model in shares else counts
