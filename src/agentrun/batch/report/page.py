"""report.html: a self-contained page that is complete without JavaScript."""

import math
import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from agentrun.batch.report import excerpts
from agentrun.batch.report.runs import RunViews
from agentrun.batch.report.summary import DOUBTS, WORDS, Span, Summary, TaskRow, reason_of
from agentrun.batch.repos.mirror import short_name
from agentrun.batch.result import Result
from agentrun.delegation.receipt import Attempt, Check
from agentrun.transcript.store import Store
from agentrun.views import formatting
from agentrun.views.pages import render_template
from agentrun.views.pages.text import log_excerpt
from agentrun.views.receipts import lines_of_tests

_TICK_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_MOST_TICKS = 8
_TIMELINE_PX, _LANE_PX = 260, 18
#: A passing check's log is rarely read, so its excerpt is this many times shorter.
_PASSING_LOG_DIVISOR = 4


class Timeline:
    def __init__(self, lanes: list[list[Span]]) -> None:
        self.lanes = lanes
        self.outcomes = {span.outcome for lane in lanes for span in lane}
        self.start = min(lane[0].start for lane in lanes)
        self._length = max(0.001, max(lane[-1].end for lane in lanes) - self.start)
        self.lane_px = min(_LANE_PX, _TIMELINE_PX / len(lanes))

    def percent(self, seconds: float) -> str:
        return f"{seconds / self._length * 100:.3f}%"

    def ticks(self) -> Iterator[tuple[str, str]]:
        """Yield the position and label of each axis tick. Ticks fall on round local times."""
        days = math.ceil(self._length / _MOST_TICKS / 86400) * 86400
        step = next((s for s in _TICK_STEPS_S if self._length / s <= _MOST_TICKS), days)
        format = "%H:%M:%S" if step < 60 else "%H:%M" if step < 21600 else "%a %H:%M"
        at = -(self.start + time.localtime(self.start).tm_gmtoff) % step
        while at < self._length * 0.93:  # a later label would not fit
            yield self.percent(at), formatting.clock(round(self.start + at), format)
            at += step


class AttemptView(NamedTuple):
    """An attempt, with its excerpts."""

    attempt: Attempt
    cost: float | None
    checks: list[tuple[Check, str]]
    diff: excerpts.Diff | None


def render(summary: Summary, load: Callable[[int], Result]) -> Iterator[str]:
    order = list(WORDS.values())
    causes = sorted(summary.causes.items(), key=lambda pair: -len(pair[1]))
    ranks = {row.number: rank for rank, (_, rows) in enumerate(causes) for row in rows}
    rows = sorted(summary.rows, key=lambda row: (order.index(row.word), ranks.get(row.number, 0)))
    size = excerpts.share(len(rows))
    return render_template(
        __package__,
        (reason_of, short_name, lines_of_tests),
        summary=summary,
        heading=summary.heading,
        counts={word: summary.words[word] for word in order if summary.words[word]},
        causes=causes,
        doubts=DOUBTS,
        matrix=_matrix(summary.rows),
        timeline=Timeline(lanes) if (lanes := summary.lanes()) else None,
        tasks=((row, load(row.number)) for row in rows),
        attempt_views=lambda result: _attempt_views(result, size),
        run_view=RunViews(Store(os.environ), size).load,
    )


def _matrix(rows: list[TaskRow]) -> dict[str, dict[str, list[TaskRow]]]:
    matrix: dict[str, dict[str, list[TaskRow]]] = {}
    for row in rows:
        if row.agent or row.try_number:
            matrix.setdefault(row.task, {}).setdefault(row.agent or "", []).append(row)
    return matrix


def _attempt_views(result: Result, size: int) -> Iterator[AttemptView]:
    attempts = result.receipt.attempts
    size //= max(1, sum(bool(attempt.patch or attempt.checks) for attempt in attempts))
    for attempt, cost in zip(attempts, result.attempt_costs_usd, strict=True):
        checks = attempt.shown_checks
        each = size // max(1, len(checks))
        logs = [
            (c, log_excerpt(c, each // _PASSING_LOG_DIVISOR if c.passed else each)) for c in checks
        ]
        yield AttemptView(attempt, cost, logs, excerpts.diff(attempt.patch, size))
