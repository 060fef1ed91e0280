"""Runs the unfinished tasks of a batch, several at a time.

A task has ended when the ledger says so under its key. Its result file is only a copy, so a kill
between any two writes loses nothing and repeats no finished task.
"""

import os
import queue
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from agentrun._base.cancel import Cancel
from agentrun._base.sanitize import one_line
from agentrun.batch.backlog import Backlog
from agentrun.batch.executor import Executor, Halt
from agentrun.batch.repos.pins import Repos
from agentrun.batch.result import GOOD, PENDING, SKIPPED, Result, bare_task, unattempted
from agentrun.batch.shortage import Shortage
from agentrun.batch.state import BatchState
from agentrun.batch.taskfile.tasks import Item, Tasks
from agentrun.delegation.context import DelegationContext, Progress
from agentrun.delegation.cost import cost_of, known_total
from agentrun.delegation.fallback import NextStep, step_of, waiting_for
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage import records
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected
from agentrun.loading.observers import observing, publish
from agentrun.options.values import Options
from agentrun.tracking.delegations import run_and_record

TICK_S = 0.1


@dataclass
class Running:
    name: str
    cancel: Cancel
    since: float = field(default_factory=time.monotonic)
    agent: str = ""
    step: str = ""

    def follow(self, progress: Progress) -> None:
        if progress.stage == "attempt" and not progress.outcome:
            self.agent, self.step = progress.text, ""
        elif not progress.outcome:
            self.step = f"{progress.stage} {progress.text}"


class Scheduler:
    def __init__(
        self,
        tasks: Tasks,
        state: BatchState,
        repos: Repos,
        executor: Executor,
        cancel: Cancel,
        budget: float | None = None,
    ) -> None:
        self.tasks, self.state, self.cancel, self.budget = tasks, state, cancel, budget
        self._repos, self._executor = repos, executor
        #: How many have ended with each status.
        self.counts = Counter[str]()
        self.running: dict[Item, Running] = {}
        self.spent = 0.0
        #: Why the batch had to stop.
        self.halt: str | None = None
        self._halted = threading.Event()
        self._shortage = Shortage(state.folder)
        if executor.here:  # running tasks are interrupted, so that they get no verdict
            cancel.add_flag(self._shortage)
            cancel.add_flag(self._halted)
        self._unpriced: str | None = None
        self._mutex = threading.Lock()
        #: Each item as it gets a result.
        self.finished: queue.SimpleQueue[Item] = queue.SimpleQueue()
        statuses: dict[str, str] = {}
        for id, result in state.all_results():
            if not result.kept:
                self._account(result, None)
            if result.ended:
                statuses[id] = result.status
        self.waiting = [item for item in tasks.items if state.delegation_id(item) not in statuses]
        self.backlog = Backlog(self.waiting)
        self.counts.update(filter(None, map(statuses.get, map(state.delegation_id, tasks.items))))

    @property
    def complete(self) -> bool:
        return self.counts.total() == len(self.tasks.items)

    @property
    def stopping(self) -> bool:
        return self.cancel.is_set() or self._halted.is_set() or self._shortage.is_set()

    def results(self) -> Iterator[Result]:
        """One for each item, in the file's order."""
        return map(self.result, self.tasks.items)

    def result(self, item: Item) -> Result:
        if found := self.state.result(item):
            return found
        reason = "it is running" if item in self.running else "it has not had its turn"
        return self._without_attempts(item, PENDING, reason)

    def run(self, jobs: int, tick: Callable[[], object], *, queued: bool) -> None:
        """Run `jobs` tasks at a time. With `queued`, the executor gets all tasks at the start."""
        with observing(batch=self.state.id):
            self._run(jobs, tick, queued)
        if not self.complete:
            self.halt = self._shortage.found or self.halt

    def _run(self, jobs: int, tick: Callable[[], object], queued: bool) -> None:
        threads: list[threading.Thread] = []
        done = threading.Event()
        prefetcher = self._thread(self._prefetch, self.waiting[jobs:] if queued else [], done)
        try:
            threads += (self._thread(self._work) for _ in self.waiting[:jobs])
            for thread in threads:
                while thread.is_alive():
                    thread.join(TICK_S)
                    tick()
        except Exception as error:
            self._stop(error)
        for thread in threads:
            thread.join()
        done.set()
        prefetcher.join()

    def _thread(self, target: Callable[..., None], *args: object) -> threading.Thread:
        def guarded() -> None:
            try:
                target(*args)
            except Exception as error:
                self._stop(error)

        run = partial(copy_context().run, guarded)  # the context tells observers the batch's id
        thread = threading.Thread(target=run, name="agentrun-batch", daemon=True)
        thread.start()
        return thread

    def _stop(self, error: Exception) -> None:
        self._shortage.explains(error)
        if isinstance(error, OSError):
            path = error.filename or "a result"
            error = Halt(f"cannot write {path}: {error.strerror}; free some disk space")
        self.halt = self.halt or (str(error) if isinstance(error, Halt) else repr(error))
        self._halted.set()

    def _prefetch(self, ahead: list[Item], done: threading.Event) -> None:
        """Queue the later tasks, then forward requests to stop."""
        for item in ahead:
            if self.stopping or done.is_set():
                break
            with suppress(Rejected, OSError):  # it fails again in its turn, and is recorded then
                request = self.tasks.request(item)
                task = self._plan(item, request, self.tasks.context(item, request))
                self._executor.queue(task, request.repo)
        while not (self.cancel.is_set() or done.wait(TICK_S)):
            pass
        if self.cancel.is_set():
            self._executor.cancel_queued()
        while not done.wait(TICK_S):
            for running in list(self.running.values()):
                running.cancel.repeated = self.cancel.repeated

    def _work(self) -> None:
        while item := self.backlog.take(lambda: self.stopping):
            earlier = self.state.result(item)
            skip_reason, wait = self._skip_reason(), None
            if skip_reason and not self._has_begun(item):
                result = self._without_attempts(item, SKIPPED, skip_reason)
                result = replace(result, cost_usd=earlier.cost_usd if earlier else None)
            else:
                with observing(task=item.name):
                    result, wait = self._delegate(item)
            self.state.save(item, result)
            if not wait:
                publish(result.receipt, task=item.name, delegation=result.receipt.id)
            with self._mutex:
                self._account(result, earlier)
                self.counts.update([result.status] if result.ended else [])
            if wait:
                self._postpone(item, wait)
            else:
                self.finished.put(item)

    def _postpone(self, item: Item, wait: NextStep) -> None:
        with self._mutex:
            if not self.backlog.waits_for(wait.candidate):
                self._executor.warn(f"{waiting_for(wait)}; other tasks run meanwhile")
            self.backlog.postpone(item, wait)

    def _has_begun(self, item: Item) -> bool:
        """Whether work on the task was already paid for. If so, the budget does not skip it."""
        id = self.state.delegation_id(item)
        with suppress(Rejected):
            receipt = records.Record(id, os.environ).receipt()
            if receipt and receipt.status != "interrupted":
                return True
            if receipt and any(attempt.unfinished for attempt in receipt.attempts):
                return True
        return self._executor.has_begun(id)

    def _skip_reason(self) -> str | None:
        if self.budget is not None and self._unpriced:
            return f"the budget cannot be kept, since the cost of {self._unpriced} is not known"
        if self.budget is not None and self.spent >= self.budget:
            return f"the budget of ${self.budget:g} was spent before its turn"
        return None

    def _account(self, result: Result, earlier: Result | None) -> None:
        added = (result.cost_usd or 0) - ((earlier and earlier.cost_usd) or 0)
        self.spent = round(self.spent + added, 10)
        for attempt, cost in zip(result.receipt.attempts, result.attempt_costs_usd, strict=True):
            # An attempt that was stopped before it reported does not show that costs are unknown.
            if cost is None and (attempt.usage.tokens or attempt.result or attempt.verdict in GOOD):
                model = attempt.model or "no model named"
                self._unpriced = one_line(f"{attempt.profile} ({model})")

    def _plan(self, item: Item, request: DelegationRequest, context: DelegationContext) -> Task:
        task = self._executor.plan(self._repos.pinned(request), context)
        for warning in task.warnings:
            self._executor.warn(f"{request.repo}: {warning}")
        return replace(task, id=self.state.delegation_id(item))

    def _delegate(self, item: Item) -> tuple[Result, NextStep | None]:
        """Also return the next step, if the task has only stopped to wait for a quota."""
        wait = None
        request, id = self.tasks.request(item), self.state.delegation_id(item)
        self.running[item] = running = Running(item.name, Cancel(self.cancel))
        context = self.tasks.context(item, request)
        context = replace(context, cancel=running.cancel, on_progress=running.follow)
        key = f"batch/{self.state.id}/{id}"
        ledger = Options({"work": item.work or self.state.work, "key": key, "rerun": True})
        try:
            try:
                task = self._plan(item, request, context)
                runner = partial(self._executor.run, origin=request.repo)
            except Rejected as error:
                task, runner = bare_task(request, id), partial(_record_rejection, reason=str(error))
            receipt = run_and_record(request, task, context, ledger, runner)
            if (step := step_of(task, receipt.attempts)).not_before and not context.stopping:
                wait, receipt = step, replace(receipt, reason=f"it is {waiting_for(step)}")
        except Halt:
            raise
        except Exception as error:  # it would recur, so the batch would never end
            if self._shortage.explains(error) or self._shortage.is_set():
                raise
            reason = str(error) if isinstance(error, Rejected) else _internal_error(error)
            receipt = unattempted(bare_task(request, id), reason, failed=True)
        finally:
            del self.running[item]
        costs = tuple(map(cost_of, receipt.attempts))
        unlisted = filter(None, _unlisted_costs(receipt))
        return _result(
            item,
            request,
            status=PENDING if wait else receipt.status,
            # A task that was cancelled individually, as by `execution cancel`, is not run again.
            ended=not wait and (receipt.status != "interrupted" or not self.stopping),
            attempt_costs_usd=costs,
            cost_usd=known_total([*costs, *unlisted]),
            receipt=receipt,
        ), wait

    def _without_attempts(self, item: Item, status: str, reason: str) -> Result:
        request = self.tasks.request(item)
        receipt = unattempted(bare_task(request, self.state.delegation_id(item)), reason)
        return _result(item, request, status=status, ended=status != PENDING, receipt=receipt)


def _result(item: Item, request: DelegationRequest, **fields: Any) -> Result:
    own = {name: getattr(item, name) for name in ("task", "agent", "try_number", "goal")}
    return Result(**own, origin=request.repo, **fields)


def _internal_error(error: Exception) -> str:
    """Describe an internal error. Its message is left out, since it is not redacted."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return f"agentrun broke ({type(error).__name__} at {where}); please report it"


def _record_rejection(task: Task, context: DelegationContext, reason: str) -> Receipt:
    if context.stopping:  # the signal may be why it could not be planned
        return unattempted(task, "it was interrupted")
    record = records.Record(task.id, context.environ)
    with record.held():
        record.save(receipt := unattempted(task, reason, failed=True))
    return receipt


def _unlisted_costs(receipt: Receipt) -> Iterator[float | None]:
    """The costs of the delegation's attempts that its receipt does not list."""
    listed = {attempt.folder for attempt in receipt.attempts}
    with suppress(OSError):
        for folder in records.Record(receipt.id, os.environ).attempt_folders():
            if str(folder) not in listed and (attempt := records.read_attempt(folder)):
                yield cost_of(attempt)
