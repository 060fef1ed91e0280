"""Formats the steps of one run as lines: grouped if the run has ended, or as they happen."""

from collections.abc import Iterable, Iterator

from agentrun.transcript import entries
from agentrun.transcript.steps import MAX_DEPTH, Step, Subagent, ToolUse
from agentrun.views.events import spent
from agentrun.views.formatting import elapsed
from agentrun.views.log.blocks import BOLD, DIM, Layout
from agentrun.views.tool_calls import input_text, outcome_of, output_text, subagent_name

_RED, _YELLOW, _CYAN, _MAGENTA = "1;31", "1;33", "1;36", "1;35"
#: Without `--full`, how many lines of each are shown.
_PROMPT_LINES, _INPUT_LINES, _OUTPUT_LINES, _FAILURE_LINES = 30, 20, 8, 20
_ONLY_IF_FULL = ("system", "context", "reasoning")


class StepLines:
    def __init__(self, layout: Layout, started: str) -> None:
        self._layout, self._started = layout, started

    def grouped(self, steps: Iterable[Step], depth: int = 0) -> Iterator[str]:
        """Each result follows its call, and each subagent's steps stay together."""
        for step in steps:
            if step.call:
                yield from self._model_call(step.call, step.time, depth)
            yield from self._message("reasoning", step.reasoning, step.time, depth)
            yield from self._message(step.kind, step.text, step.time, depth, step.images)
            for tool in step.tools:
                subagents = [each for each in step.subagents if each.tool == tool.id]
                yield from self._tool(tool, subagents, depth)
            for subagent in (each for each in step.subagents if each.tool is None):
                yield from self._subagent(subagent, depth)

    def live(self, source: Iterable[entries.Entry]) -> Iterator[str]:
        """A result that does not follow its call directly gets a heading that names the call."""
        depths: dict[str | None, int] = {}
        calls: dict[tuple[str | None, str], tuple[str, str]] = {}  # each summary and outcome
        last = None  # the call whose lines were the last
        for entry in source:
            depth, key = depths.get(getattr(entry, "agent", None), 0), None
            lines: list[str] = []
            match entry:
                case entries.Message(role=role, text=text):
                    lines += self._message(role, text, entry.time, depth, entry.images)
                case entries.Note():
                    lines += self._message("note", entry.text, entry.time, 0)
                case entries.ModelCall():
                    lines += self._model_call(entry, entry.time, depth)
                case entries.SubagentStart():
                    depths[entry.id] = min(depth + 1, MAX_DEPTH)
                    lines += [self._subagent_heading(entry, entry.time, depth)]
                case entries.ToolCall():
                    calls[key := (entry.agent, entry.id)] = entry.summary, ""
                    lines += self._call(entry, entry.time, depth, "")
                case entries.ToolResult() if (key := (entry.agent, entry.id)) in calls:
                    (summary, known), outcome = calls[key], outcome_of(entry.error, entry.denied)
                    calls[key] = summary, known or outcome
                    lines += self._output(entry.output or "", known or outcome, depth)
                    if lines and key != last:
                        lines.insert(0, self._heading(entry.time, depth, "result", BOLD, summary))
                    if outcome and not known:
                        lines += [self._heading(entry.time, depth, outcome, _RED, summary)]
            last = key if lines else last
            yield from lines

    def _heading(self, time: str, depth: int, name: str, style: str, more: str = "") -> str:
        return self._layout.heading(elapsed(self._started, time), depth, name, style, more)

    def _message(
        self, kind: str, text: str, time: str, depth: int, images: tuple[str, ...] = ()
    ) -> Iterator[str]:
        hidden = kind in (*_ONLY_IF_FULL, "side") and not self._layout.full
        if hidden or not (text.strip() or images):
            return
        name = "agent" if kind in ("answer", "assistant") else kind
        style = {"agent": _MAGENTA, "prompt": _MAGENTA, "note": _YELLOW}.get(name, DIM)
        yield self._heading(time, depth, name, style, ", ".join(images))
        most = _PROMPT_LINES if kind == "prompt" else None
        yield from self._layout.body(depth, text.strip("\r\n").rstrip(), most, prose=True)

    def _model_call(self, call: entries.ModelCall, time: str, depth: int) -> Iterator[str]:
        if call.failure or (call.status or 0) >= 400:
            cause = " ".join(map(str, filter(None, (call.failure, call.status))))
            yield self._heading(time, depth, "model call failed", _YELLOW, cause)
        elif self._layout.full:
            used = spent(call.duration_ms, call.usage)
            yield self._heading(time, depth, call.model or "model call", DIM, used)

    def _call(
        self, call: ToolUse | entries.ToolCall, time: str, depth: int, outcome: str
    ) -> Iterator[str]:
        name = f"{call.name} {outcome}" if outcome else call.name
        yield self._heading(time, depth, name, _RED if outcome else _CYAN)
        text = input_text(call.name, call.input, whole=self._layout.full)
        yield from self._layout.body(depth, text or call.summary, _INPUT_LINES)

    def _output(self, output: str, outcome: str, depth: int) -> Iterator[str]:
        most = _FAILURE_LINES if outcome else _OUTPUT_LINES
        return self._layout.body(depth, output_text(output), most, DIM, bar="┆")

    def _tool(self, tool: ToolUse, subagents: list[Subagent], depth: int) -> Iterator[str]:
        outcome = outcome_of(tool.error, tool.denied)
        yield from self._call(tool, tool.started, depth, outcome)
        for subagent in subagents:
            yield from self._subagent(subagent, depth)
        if subagents and tool.output:
            yield self._heading(tool.ended or tool.started, depth, "result", BOLD, tool.summary)
        yield from self._output(tool.output or "", outcome, depth)

    def _subagent(self, subagent: Subagent, depth: int) -> Iterator[str]:
        yield self._subagent_heading(subagent, subagent.started, depth)
        yield from self.grouped(subagent.steps, depth + 1)
        if subagent.ended and subagent.status != "finished":
            yield self._heading(subagent.ended, depth, f"subagent {subagent.status}", _RED)

    def _subagent_heading(
        self, subagent: Subagent | entries.SubagentStart, time: str, depth: int
    ) -> str:
        return self._heading(time, depth, subagent_name(subagent.kind), BOLD, subagent.description)
