"""What `agentrun batch` prints. It has a thread of its own, so no reader can hold up the tasks."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from agentrun._base.sanitize import one_line
from agentrun.batch import report
from agentrun.batch.executor import Executor
from agentrun.batch.report.formatting import duration, money
from agentrun.batch.report.summary import WORDS, Summary, reason_of
from agentrun.batch.repos.pins import Repos
from agentrun.batch.result import GOOD, Result
from agentrun.batch.run import BatchRun
from agentrun.batch.scheduler import TICK_S, Scheduler
from agentrun.batch.taskfile.tasks import Tasks
from agentrun.delegation.attempt.verdict import counted
from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.views import streams
from agentrun.views.events import Line

#: After a signal, a reader that has stalled is waited for this long.
_PARTING_S = 2.0


class View:
    """In `jsonl`, stdout gets results alone. Warnings are held until the tasks are known good."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._warned: set[str] = set()
        self._warnings: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._draw: Callable[[list[Line]], None] = _print
        self._stalled = False

    def warn(self, message: str) -> None:
        """Once each, from any thread."""
        if message not in self._warned:
            self._warned.add(message)
            self._warnings.put(message)

    def rehearse(self, tasks: Tasks, repos: Repos, executor: Executor) -> int:
        """`--dry-run`. Gives the exit code."""
        self._tell_warnings()
        code = 0
        for item in tasks.items:
            request = tasks.request(item)
            try:
                task = executor.plan(repos.pinned(request), tasks.context(item, request))
                what, text = "ok", f"{request.repo} at {task.base[:12]}: {', '.join(task.agents)}"
                text = "; ".join([text, *task.warnings])
            except Rejected as error:
                what, text, code = "failed", str(error), 1
            _print([Line(item.name, what, one_line(text))])
        return code

    @contextmanager
    def following(self, batch_run: BatchRun) -> Iterator[None]:
        loop, over = batch_run.loop, threading.Event()
        if self._format == "rich":
            from agentrun.cli.views.batch_panel import Panel

            self._draw = partial(Panel(loop).draw, over=over)
        start = counted(len(loop.tasks.items), "task")
        if loop.state.continued:
            start = f"continuing: {loop.counts.total()} of {start} have ended"
        self._say(Line("batch", loop.state.id, f"{start}; report: {_page(batch_run.live)}"))
        thread = threading.Thread(target=self._follow, args=(loop, over), daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            signalled = None
            while thread.is_alive() and not self._stalled:
                thread.join(TICK_S)
                if loop.cancel.signal:
                    signalled = signalled or time.monotonic()
                    self._stalled = time.monotonic() - signalled > _PARTING_S

    def conclude(self, batch_run: BatchRun, summary: Summary) -> None:
        if self._stalled:
            return
        counts = (f"{summary.words[word]} {word}" for word in _TALLY if summary.words[word])
        cost = money(batch_run.loop.spent) if batch_run.loop.spent else ""
        cost += " and more" if cost and summary.unpriced else ""
        what = "finished" if batch_run.loop.complete else "interrupted"
        self._say(Line("end", what, "  ".join(filter(None, (", ".join(counts), cost)))))
        if not batch_run.loop.complete:
            self._say(Line("note", "", "the same command continues this batch"))
        self._say(Line("report", "", _page(batch_run.out)))

    def _follow(self, loop: Scheduler, over: threading.Event) -> None:
        if self._format == "jsonl":  # so that the last run of the command prints every task's
            waiting = set(loop.waiting)
            for item in (item for item in loop.tasks.items if item not in waiting):
                self._show(loop.result(item))
        while True:
            last = over.is_set()
            self._tell_warnings()
            try:
                self._show(loop.result(loop.news.get(timeout=0 if last else TICK_S)))
            except queue.Empty:
                with suppress(OSError):
                    self._draw([])
                if last:
                    return

    def _show(self, result: Result) -> None:
        if self._format == "jsonl":
            with suppress(OSError):  # the files have it too
                streams.write(streams.STDOUT, f"{json_line(result.to_dict())}\n".encode())
            return
        parts = [reason_of(result)]
        parts += [duration(result.duration_ms)] if result.duration_ms else []
        parts += [money(result.cost_usd)] if result.cost_usd else []
        parts += [result.receipt.id] if result.receipt.attempts else []
        self._say(Line(result.name, WORDS[result.status], "  ".join(map(one_line, parts))))

    def _tell_warnings(self) -> None:
        while not self._warnings.empty():
            self._say(Line("warning", "", one_line(self._warnings.get())))

    def _say(self, line: Line) -> None:
        if self._format == "jsonl":
            streams.warn(str(line))
            return
        with suppress(OSError):
            self._draw([line])


_TALLY = (*GOOD, *(word for word in WORDS.values() if word not in GOOD))


def _print(lines: list[Line]) -> None:
    streams.write(streams.STDOUT, "".join(f"{line}\n" for line in lines).encode())


def _page(folder: os.PathLike[str]) -> str:
    return one_line(os.path.join(folder, report.PAGE))
