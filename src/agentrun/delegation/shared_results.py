"""Shares the results of proof runs between the attempts of a delegation or a batch."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_T = TypeVar("_T")
_MAX_KEPT = 128
_POLL_S = 0.1


class SharedResults(Generic[_T]):
    """Keeps the results that were used last. A thread waits for one that another is computing."""

    def __init__(self) -> None:
        self._results: dict[str, _T] = {}
        self._computing: set[str] = set()
        self._changed = threading.Condition()

    def known(self, key: str) -> bool:
        return key in self._results

    def claim(self, key: str, stopping: Callable[[], bool]) -> _T | None:
        """Return the result. After None, the caller computes it, and must then call `release`."""
        with self._changed:
            while key in self._computing and not stopping():
                self._changed.wait(_POLL_S)
            if key in self._results:
                self._results[key] = found = self._results.pop(key)
                return found
            self._computing.add(key)
            return None

    def release(self, key: str, result: _T | None) -> None:
        """With None, the next thread computes it again."""
        with self._changed:
            self._computing.discard(key)
            if result is not None:
                self._results[key] = result
            if len(self._results) > _MAX_KEPT:
                del self._results[next(iter(self._results))]
            self._changed.notify_all()
