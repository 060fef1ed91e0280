"""Draws a batch's progress on a terminal: a bar, and what each running task is doing."""

import os
import threading
import time

from rich.text import Text

from agentrun._base.sanitize import one_line
from agentrun.batch.result import GOOD
from agentrun.batch.scheduler import Scheduler
from agentrun.delegation.phrases import counted
from agentrun.views.events import Line
from agentrun.views.formatting import duration, money
from agentrun.views.live.panel import clock, fit
from agentrun.views.live.view import Screen

_MAX_ROWS, _MAX_BAR, _MIN_WIDTH, _MIN_HEIGHT = 12, 30, 28, 6
#: The time left is estimated once this many tasks have ended.
_SAMPLE = 5
_MAX_WAITS = 2


class Panel:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._screen = Screen()
        self._styled = self._screen.painter.styled
        self._started, self._before = time.monotonic(), scheduler.counts.total()

    def draw(self, lines: list[Line], over: threading.Event) -> None:
        size = None if over.is_set() else self._screen.size()
        fits = size and size.columns >= _MIN_WIDTH and size.lines >= _MIN_HEIGHT
        self._screen.draw(lines, self._rows(size) if size and fits else [])

    def _rows(self, size: os.terminal_size) -> list[str]:
        width, now = size.columns - 1, time.monotonic()
        running = list(self._scheduler.running.values())
        shown = running[: min(_MAX_ROWS, size.lines // 2 - 2)]
        names = min(width // 3, max((Text(each.name).cell_len for each in shown), default=0))
        rows = [self._bar(width, now)]
        for step, count in self._scheduler.backlog.waits()[:_MAX_WAITS]:
            text = one_line(f"{counted(count, 'task')} waiting for the quota of {step.candidate}")
            left = clock(max(0, (step.not_before or 0) - time.time()))
            rows.append(self._styled(fit(f"{left:>8}  {text}", width), "yellow"))
        for each in shown:
            doing = one_line(f"{each.agent} {each.step[:width]}")
            start = f"{clock(now - each.since):>8}  {fit(each.name, names, pad=True)}  {doing}"
            rows.append(fit(start, width))
        if len(running) > len(shown):
            rows.append(self._styled(f"{'':10}{len(running) - len(shown)} more", "dim"))
        return rows

    def _bar(self, width: int, now: float) -> str:
        scheduler, styled = self._scheduler, self._styled
        counts, total = dict(scheduler.counts), len(scheduler.tasks.items)
        ended, good = sum(counts.values()), sum(counts.get(status, 0) for status in GOOD)
        parts = [f"{ended}/{total}"]
        if scheduler.stopping:
            parts.append("stopping; Ctrl-C again kills")
        parts += [f"{ended - good} did not pass"] if ended > good else []
        if scheduler.spent or scheduler.budget:
            budget = f" of {money(scheduler.budget)}" if scheduler.budget else ""
            parts.append(money(scheduler.spent) + budget)
        if (done := ended - self._before) >= _SAMPLE and not scheduler.stopping:
            left_s = (now - self._started) / done * (total - ended)
            parts += [f"about {duration(round(left_s, -1) * 1000)} left"] if left_s > 30 else []
        cells = min(_MAX_BAR, width // 4)
        green, filled = cells * good // total, cells * ended // total
        bar = styled("━" * green, "green") + styled("━" * (filled - green), "red")
        rest = styled("─" * (cells - filled), "dim")
        return f"{bar}{rest} {fit('  '.join(parts), width - cells - 1)}"
