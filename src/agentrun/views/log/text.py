"""The log of a run or a delegation, as lines for a person."""

from collections.abc import Iterator
from dataclasses import replace

from agentrun._base.times import seconds
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.workspace.commands import tail
from agentrun.errors import Rejected
from agentrun.history.index import HistoryIndex
from agentrun.history.items import HistoryItem, Kind
from agentrun.history.parts import AgentRun, AttemptEnd, AttemptStart, CheckEnd, parts_of
from agentrun.views.events import spent
from agentrun.views.formatting import clock, duration, money
from agentrun.views.log.blocks import BOLD, DIM, Layout
from agentrun.views.log.steps import StepLines
from agentrun.views.receipts import proof_sentence, style_of
from agentrun.views.tool_calls import output_text

_CHECK_LINES, _CHECK_BYTES, _FULL_CHECK_BYTES = 20, 4000, 16 << 20


class TextLog:
    def __init__(self, history: HistoryIndex, layout: Layout, *, follow: bool) -> None:
        self._history, self._layout, self._follow = history, layout, follow

    def of(self, kind: Kind, id: str) -> Iterator[str]:
        yield from self._run(id, "run", with_folder=True) if kind == "run" else self._delegation(id)
        if self._layout.shortened:
            yield from self._layout.line(f"`agentrun log {id} --full` leaves nothing out.", DIM)

    def _delegation(self, id: str) -> Iterator[str]:
        record, line = self._history.delegations[id], self._layout.line
        record.receipt()  # one that is damaged is rejected before the first line
        item = self._history.item("delegation", id)
        yield from line(f"delegation {id} · {item.title}", BOLD)
        yield from line(_joined(item.folder, item.task, _started(item)), DIM)
        for part in parts_of(record, follow=self._follow):
            match part:
                case AttemptStart():
                    yield ""
                    start = f"from the work of attempt {part.started_from}"
                    facts = (part.name, part.profile, start if part.started_from else None)
                    yield from line(_joined(*facts), "1;4")
                case AgentRun():
                    yield from self._run_of_attempt(part)
                case CheckEnd():
                    yield from self._check(part)
                case AttemptEnd():
                    yield from self._verdict(part.attempt)
        item = self._history.item("delegation", id)
        taken = None if item.duration_ms is None else duration(item.duration_ms)
        cost = None if item.cost_usd is None else money(item.cost_usd)
        yield ""
        yield from line(_joined(f"delegation {item.word}", taken, cost), style_of(item.word))
        if item.status not in ("running", "killed"):
            yield from line(f"`agentrun show {id}` prints its receipt.", DIM)

    def _run_of_attempt(self, run: AgentRun) -> Iterator[str]:
        name = f"repair {run.repair} · run" if run.repair else "run"
        try:
            yield from self._run(run.id, name, with_folder=False)
        except Rejected as error:  # the other parts are still of use
            yield from self._layout.line(str(error), DIM)

    def _run(self, id: str, name: str, *, with_folder: bool) -> Iterator[str]:
        store, line = self._history.store, self._layout.line
        summary, item = store.summary(id), self._history.item("run", id)
        header, steps = summary.header, StepLines(self._layout, summary.header.time)
        yield from line(_joined(f"{name} {id}", header.runtime, header.model), BOLD)
        if with_folder:
            part = header.delegation and f"part of delegation {header.delegation}"
            yield from line(_joined(header.cwd, _started(item), part), DIM)
        if self._follow and summary.running:
            yield from steps.live(store.follow(id))
            summary, item = store.summary(id), self._history.item("run", id)
        else:
            yield from steps.grouped(store.load(id).steps)
        used = spent(None, replace(summary.usage, cost_usd=item.cost_usd))
        facts = (
            f"run {item.status}",
            item.failure,
            duration(item.duration_ms or 0),
            *used.split("  "),
        )
        yield from line(_joined(*facts), style_of(item.status))
        if summary.end:
            yield from self._layout.body(0, summary.end.detail, None, prose=True)

    def _check(self, part: CheckEnd) -> Iterator[str]:
        check, layout = part.check, self._layout
        word = "ok" if check.passed else "failed"
        facts = _joined(None if check.passed else check.ending, duration(check.duration_ms))
        yield from layout.line(f"{part.kind} {word} · {facts}", style_of(word))
        yield from layout.body(0, f"$ {check.command}", _CHECK_LINES)
        if layout.full or not check.passed:
            text = output_text(tail(check, _FULL_CHECK_BYTES if layout.full else _CHECK_BYTES))
            yield from layout.body(0, text, _CHECK_LINES, DIM, bar="┆")

    def _verdict(self, attempt: Attempt) -> Iterator[str]:
        line = self._layout.line
        yield from line(f"attempt {attempt.word} · {attempt.reason}", style_of(attempt.word))
        if attempt.proof:
            yield from line(proof_sentence(attempt), DIM)


def _started(item: HistoryItem) -> str:
    return clock(seconds(item.started), "%Y-%m-%d %H:%M")


def _joined(*facts: str | None) -> str:
    return " · ".join(filter(None, facts))
