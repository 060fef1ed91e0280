"""Takes each task that has not ended to its end, some at a time.

A task has ended once the ledger says so under its key. Its result is only a copy of that, so a
kill between any two writes loses nothing and repeats nothing that had ended.
"""

import os
import queue
import shutil
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from agentrun._base.cancel import Cancel
from agentrun._base.sanitize import one_line
from agentrun.batch.cost import cost_of
from agentrun.batch.executor import Executor, Halt
from agentrun.batch.repos.pins import Repos
from agentrun.batch.result import GOOD, PENDING, SKIPPED, Result, bare_task, unattempted
from agentrun.batch.state import BatchState
from agentrun.batch.taskfile.tasks import Item, Tasks
from agentrun.delegation.context import DelegationContext, Progress
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage import records
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.tracking.delegations import run_and_record

TICK_S = 0.1
#: With less room than this, each task would fail in its turn, and count as ended.
MIN_FREE_BYTES = 64 << 20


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
        #: Why the batch could not go on.
        self.halt: str | None = None
        self._halted = threading.Event()
        self._unpriced: str | None = None
        self._mutex = threading.Lock()
        #: Each item as it gets a result.
        self.news: queue.SimpleQueue[Item] = queue.SimpleQueue()
        statuses: dict[str, str] = {}
        for result in state.all_results():
            self._account(result, None)
            if result.ended:
                statuses[result.receipt.id] = result.status
        self.waiting = [item for item in tasks.items if state.delegation_id(item) not in statuses]
        self.counts.update(filter(None, map(statuses.get, map(state.delegation_id, tasks.items))))

    @property
    def complete(self) -> bool:
        return self.counts.total() == len(self.tasks.items)

    @property
    def stopping(self) -> bool:
        return self.cancel.is_set() or self._halted.is_set()

    def results(self) -> Iterator[Result]:
        """One for each item, in the file's order."""
        return map(self.result, self.tasks.items)

    def result(self, item: Item) -> Result:
        if found := self.state.result(item):
            return found
        reason = "it is running" if item in self.running else "it has not had its turn"
        return self._without_attempts(item, PENDING, reason)

    def run(self, jobs: int, tick: Callable[[], object], *, queued: bool) -> None:
        """With `queued`, the crew gets all tasks at once, and `jobs` are followed at a time."""
        turns = iter(self.waiting)  # a list's iterator may be shared
        threads: list[threading.Thread] = []
        over = threading.Event()
        herder = self._thread(self._herd, self.waiting[jobs:] if queued else [], over)
        try:
            threads += (self._thread(self._work, turns) for _ in self.waiting[:jobs])
            for thread in threads:
                while thread.is_alive():
                    thread.join(TICK_S)
                    tick()
        except Exception as error:
            self._stop(error)
        for thread in threads:
            thread.join()
        over.set()
        herder.join()

    def _thread(self, target: Callable[..., None], *args: object) -> threading.Thread:
        def guarded() -> None:
            try:
                target(*args)
            except Exception as error:
                self._stop(error)

        thread = threading.Thread(target=guarded, name="agentrun-batch", daemon=True)
        thread.start()
        return thread

    def _stop(self, error: Exception) -> None:
        if isinstance(error, OSError):
            error = Halt(
                f"cannot write {error.filename or 'a result'}: {error.strerror}; make room"
            )
        self.halt = self.halt or (str(error) if isinstance(error, Halt) else repr(error))
        self._halted.set()
        if self._executor.here:
            self.cancel.follow(self._halted)

    def _herd(self, ahead: list[Item], over: threading.Event) -> None:
        """Queues the tasks ahead, and passes on each request to stop."""
        for item in ahead:
            if self.stopping or over.is_set():
                break
            with suppress(Rejected, OSError):  # it fails again in its turn, and is recorded then
                request = self.tasks.request(item)
                task = self._plan(item, request, self.tasks.context(item, request))
                self._executor.queue(task, request.repo)
        while not (self.cancel.is_set() or over.wait(TICK_S)):
            pass
        if self.cancel.is_set():
            self._executor.recall()
        while not over.wait(TICK_S):
            for running in list(self.running.values()):
                running.cancel.repeated = self.cancel.repeated

    def _work(self, turns: Iterator[Item]) -> None:
        while not self.stopping and (item := next(turns, None)):
            earlier = self.state.result(item)
            refusal = self._refusal()
            if refusal and not self._has_begun(item):
                result = self._without_attempts(item, SKIPPED, refusal)
                result = replace(result, cost_usd=earlier.cost_usd if earlier else None)
            else:
                _require_room(self.state.folder)
                result = self._delegate(item)
            self.state.save(result)
            with self._mutex:
                self._account(result, earlier)
                self.counts.update([result.status] if result.ended else [])
            self.news.put(item)

    def _has_begun(self, item: Item) -> bool:
        """If so, the budget is no reason to throw away what was paid for."""
        id = self.state.delegation_id(item)
        with suppress(Rejected):
            receipt = records.Record(id, os.environ).receipt()
            if receipt and receipt.status != "interrupted":
                return True
        return self._executor.has_begun(id)

    def _refusal(self) -> str | None:
        if self.budget is not None and self._unpriced:
            return f"the budget cannot be kept, since the cost of {self._unpriced} is not known"
        if self.budget is not None and self.spent >= self.budget:
            return f"the budget of ${self.budget:g} was spent before its turn"
        return None

    def _account(self, result: Result, earlier: Result | None) -> None:
        added = (result.cost_usd or 0) - ((earlier and earlier.cost_usd) or 0)
        self.spent = round(self.spent + added, 10)
        for attempt, cost in zip(result.receipt.attempts, result.attempt_costs_usd, strict=True):
            # One that was cut off before it could report is no sign that the next will not.
            if cost is None and (attempt.usage.tokens or attempt.result or attempt.verdict in GOOD):
                self._unpriced = one_line(
                    f"{attempt.profile} ({attempt.model or 'no model named'})"
                )

    def _plan(self, item: Item, request: DelegationRequest, context: DelegationContext) -> Task:
        task = self._executor.plan(self._repos.pinned(request), context)
        for warning in task.warnings:
            self._executor.warn(f"{request.repo}: {warning}")
        return replace(task, id=self.state.delegation_id(item))

    def _delegate(self, item: Item) -> Result:
        request, id = self.tasks.request(item), self.state.delegation_id(item)
        self.running[item] = running = Running(item.name, Cancel(self.cancel))
        context = self.tasks.context(item, request)
        context = replace(context, cancel=running.cancel, on_progress=running.follow)
        key = f"batch/{self.state.id}/{id}"
        ledger = Options({"work": item.work or self.state.work, "key": key, "rerun": True})
        try:
            try:
                task = self._plan(item, request, context)
                runner = partial(self._executor.carry, origin=request.repo)
            except Rejected as error:
                task, runner = bare_task(request, id), partial(_refused, reason=str(error))
            receipt = run_and_record(request, task, context, ledger, runner)
        except Halt:
            raise
        except Exception as error:  # it would come again, and so keep the batch from ever ending
            reason = str(error) if isinstance(error, Rejected) else _breakage(error)
            receipt = unattempted(bare_task(request, id), reason, failed=True)
        finally:
            del self.running[item]
        costs = tuple(map(cost_of, receipt.attempts))
        known = [cost for cost in (*costs, *_cut_short(receipt)) if cost is not None]
        return Result(
            task=item.task,
            agent=item.agent,
            origin=request.repo,
            status=receipt.status,
            # One that was cancelled by itself, as by `execution cancel`, is not run again.
            ended=receipt.status != "interrupted" or not self.stopping,
            attempt_costs_usd=costs,
            cost_usd=round(sum(known), 10) if any(known) or None not in costs else None,
            receipt=receipt,
        )

    def _without_attempts(self, item: Item, status: str, reason: str) -> Result:
        request = self.tasks.request(item)
        receipt = unattempted(bare_task(request, self.state.delegation_id(item)), reason)
        return Result(
            task=item.task,
            agent=item.agent,
            origin=request.repo,
            status=status,
            ended=status != PENDING,
            receipt=receipt,
        )


def _require_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < MIN_FREE_BYTES:
        raise Halt("the state dir's disk is full; make room, as by `agentrun gc --older-than 0s`")


def _breakage(error: Exception) -> str:
    """Without its message, which nothing has redacted."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return f"agentrun broke ({type(error).__name__} at {where}); please report it"


def _refused(task: Task, context: DelegationContext, reason: str) -> Receipt:
    if context.stopping:  # the signal may be why it could not be planned
        return unattempted(task, "it was interrupted")
    record = records.Record(task.id, context.environ)
    with record.held():
        record.save(receipt := unattempted(task, reason, failed=True))
    return receipt


def _cut_short(receipt: Receipt) -> Iterator[float | None]:
    """The costs of the delegation's attempts that its receipt does not list."""
    listed = {attempt.folder for attempt in receipt.attempts}
    with suppress(OSError):
        for folder in records.Record(receipt.id, os.environ).attempt_folders():
            if str(folder) not in listed and (attempt := records.noted_attempt(folder)):
                yield cost_of(attempt)
