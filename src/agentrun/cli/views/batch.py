"""Prints the output of `agentrun batch` on its own thread, so a slow reader delays no task."""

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
from agentrun.batch.report.summary import WORDS, Summary, reason_of, word_of
from agentrun.batch.repos.pins import Repos
from agentrun.batch.result import GOOD, Result
from agentrun.batch.run import BatchRun
from agentrun.batch.scheduler import TICK_S, Scheduler
from agentrun.batch.taskfile.tasks import Tasks
from agentrun.delegation.phrases import counted
from agentrun.delegation.project.terms import describe_project
from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.views import streams
from agentrun.views.events import Line
from agentrun.views.formatting import duration, money, percent
from agentrun.views.printer import AFTER_SIGNAL_S
from agentrun.views.receipts import proof_sentence

_STATUS_ORDER = (*GOOD, *(word for word in WORDS.values() if word not in GOOD))


class BatchView:
    """A batch's output. In `jsonl`, stdout gets only results. Warnings wait for validation."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._warned: set[str] = set()
        self._warnings: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._draw: Callable[[list[Line]], None] = streams.print_lines
        self._stalled = False

    def warn(self, message: str) -> None:
        """Queue a warning, unless it was already given. Safe on any thread."""
        if message not in self._warned:
            self._warned.add(message)
            self._warnings.put(message)

    def dry_run(self, tasks: Tasks, repos: Repos, executor: Executor) -> int:
        """Print the plan of each task for `--dry-run`, and return the exit code."""
        self._print_warnings()
        code = 0
        for item in tasks.items:
            request = tasks.request(item)
            try:
                pinned, context = repos.pinned(request), tasks.context(item, request)
                task = executor.plan(pinned, context)
                what, text = "ok", f"{request.repo} at {task.base[:12]}: {', '.join(task.agents)}"
                project = f"project file: {describe_project(pinned, context.environ)}"
                text = "; ".join([text, project, *task.warnings])
            except Rejected as error:
                what, text, code = "failed", str(error), 1
            streams.print_lines([Line(item.name, what, one_line(text))])
        return code

    @contextmanager
    def showing_progress(self, batch_run: BatchRun) -> Iterator[None]:
        scheduler, over = batch_run.scheduler, threading.Event()
        if self._format == "rich":
            from agentrun.cli.views.batch_panel import Panel

            self._draw = partial(Panel(scheduler).draw, over=over)
        start = counted(len(scheduler.tasks.items), "task")
        if scheduler.state.continued:
            start = f"continuing: {scheduler.counts.total()} of {start} have ended"
        elif scheduler.state.retry:
            start = f"retrying {len(scheduler.waiting)} of {start}"
        start += f"; report: {_page(batch_run.live)}"
        self._print_line(Line("batch", scheduler.state.id, start))
        thread = threading.Thread(target=self._print_results, args=(scheduler, over), daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            signalled = None
            while thread.is_alive() and not self._stalled:
                thread.join(TICK_S)
                if scheduler.cancel.signal:
                    signalled = signalled or time.monotonic()
                    self._stalled = time.monotonic() - signalled > AFTER_SIGNAL_S

    def print_summary(self, batch_run: BatchRun, summary: Summary) -> None:
        if self._stalled:
            return
        counts = (f"{summary.words[word]} {word}" for word in _STATUS_ORDER if summary.words[word])
        cost = money(batch_run.scheduler.spent) if batch_run.scheduler.spent else ""
        cost += " and more" if cost and summary.unpriced else ""
        if doubts := ", ".join(f"{len(rows)} {proof}" for proof, rows in summary.doubted.items()):
            self._print_line(Line("proof", "", f"passed, but not proven: {doubts}"))
        for agent in summary.agents.values() if summary.ks else ():
            parts = [f"pass@{k} {percent(agent.pass_at(k))}" for k in summary.ks]
            parts += [f"{money(agent.cost_per_pass)} per pass"] if agent.cost_per_pass else []
            self._print_line(Line("agent", one_line(agent.name), "  ".join(parts)))
        what = "finished" if batch_run.scheduler.complete else "interrupted"
        self._print_line(Line("end", what, "  ".join(filter(None, (", ".join(counts), cost)))))
        if not batch_run.scheduler.complete:
            self._print_line(Line("note", "", "the same command continues this batch"))
        self._print_line(Line("report", "", _page(batch_run.out)))

    def _print_results(self, scheduler: Scheduler, over: threading.Event) -> None:
        if self._format == "jsonl":  # a continued batch prints the earlier results too
            waiting = set(scheduler.waiting)
            for item in (item for item in scheduler.tasks.items if item not in waiting):
                self._print_result(scheduler.result(item))
        while True:
            last = over.is_set()
            self._print_warnings()
            try:
                item = scheduler.finished.get(timeout=0 if last else TICK_S)
                self._print_result(scheduler.result(item))
            except queue.Empty:
                with suppress(OSError):
                    self._draw([])
                if last:
                    return

    def _print_result(self, result: Result) -> None:
        if self._format == "jsonl":
            with suppress(OSError):  # the files have it too
                streams.print_line(json_line(result.to_dict()))
            return
        parts = [reason_of(result)]
        if result.receipt.proof not in (None, "proven"):
            parts.append(proof_sentence(result.receipt))
        parts += [duration(result.duration_ms)] if result.duration_ms else []
        parts += [money(result.cost_usd)] if result.cost_usd else []
        parts += [result.receipt.id] if result.receipt.attempts else []
        self._print_line(Line(result.name, word_of(result), "  ".join(map(one_line, parts))))

    def _print_warnings(self) -> None:
        while not self._warnings.empty():
            self._print_line(Line("warning", "", one_line(self._warnings.get())))

    def _print_line(self, line: Line) -> None:
        if self._format == "jsonl":
            streams.warn(str(line))
            return
        with suppress(OSError):
            self._draw([line])


def _page(folder: os.PathLike[str]) -> str:
    return one_line(os.path.join(folder, report.PAGE))
