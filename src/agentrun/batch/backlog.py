"""The tasks of a batch that are yet to run. One that waits for a quota takes no job meanwhile."""

import heapq
import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable

from agentrun.batch.taskfile.tasks import Item
from agentrun.delegation.fallback import NextStep

_POLL_S = 0.1


class Backlog:
    """Threads may share one."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._new = iter(items)
        self._postponed: list[tuple[float, int, Item, NextStep]] = []
        self._order = itertools.count()
        self._mutex = threading.Lock()

    def take(self, stopping: Callable[[], bool]) -> Item | None:
        """The next task, postponed ones first. It waits if only those are left."""
        while not stopping():
            with self._mutex:
                if self._postponed and self._postponed[0][0] <= time.time():
                    return heapq.heappop(self._postponed)[2]
                if (item := next(self._new, None)) or not self._postponed:
                    return item
            time.sleep(_POLL_S)
        return None

    def postpone(self, item: Item, step: NextStep) -> None:
        with self._mutex:
            heapq.heappush(self._postponed, (step.not_before or 0, next(self._order), item, step))

    def waits_for(self, candidate: str | None) -> bool:
        with self._mutex:
            return any(entry[3].candidate == candidate for entry in self._postponed)

    def waits(self) -> list[tuple[NextStep, int]]:
        """For each candidate that is waited for: the earliest reset, and the number of tasks."""
        with self._mutex:
            steps = [entry[3] for entry in sorted(self._postponed)]
        earliest = {step.candidate: step for step in reversed(steps)}
        counts = Counter(step.candidate for step in steps)
        return [(earliest[name], count) for name, count in counts.items()]
