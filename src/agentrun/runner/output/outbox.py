"""Queues a run's output for a reader on another thread, so a slow reader delays no timeout."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from agentrun.events import Event

#: An event, or a piece of the runtime's stderr.
Item: TypeAlias = "Event | bytes"
_LIMIT_BYTES = 1 << 20
#: How much of the start of a run's events, and of its stderr, is copied to a file.
EVENTS_HEAD_BYTES = 32 << 20
LOG_HEAD_BYTES = 8 << 20


class Outbox:
    """A queue whose `put` never blocks. While it is full, the supervisor stops reading."""

    def __init__(self, wake: Callable[[], object] | None = None) -> None:
        """`wake` is called after `put` and `close`, for a reader that cannot block in `take`."""
        self._changed = threading.Condition(threading.Lock())
        self._wake = wake
        self._items: list[Item] = []
        self._size = 0
        self.closed = False
        #: The reader went away.
        self.abandoned = False
        #: Called with each item, on the thread that puts it, even after the reader went away.
        self.taps: tuple[Callable[[Item], None], ...] = ()

    @property
    def full(self) -> bool:
        return self._size >= _LIMIT_BYTES

    def put(self, items: list[Item], size: int) -> None:
        """`size` is roughly the memory that the items use."""
        for tap in self.taps:
            for item in items:
                tap(item)
        with self._changed:
            if self.abandoned or not items:
                return
            self._items += items
            self._size += size
            self._changed.notify_all()
        if self._wake:
            self._wake()

    @contextmanager
    def tapped(self, tap: Callable[[Item], None]) -> Iterator[None]:
        before, self.taps = self.taps, (*self.taps, tap)
        try:
            yield
        finally:
            self.taps = before

    def take(self, timeout: float | None = None) -> list[Item] | None:
        """Return all queued items: an empty list on timeout, and None once closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self.closed, timeout)
            items, self._items, self._size = self._items, [], 0
            self._changed.notify_all()
            return None if self.closed and not items else items

    def wait_for_room(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.full, timeout)

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        if self._wake:
            self._wake()

    def abandon(self) -> None:
        with self._changed:
            self.abandoned, self._items, self._size = True, [], 0
            self._changed.notify_all()


class Output(NamedTuple):
    """A run's two outboxes, which may be the same one. The run ends if `events` is abandoned."""

    events: Outbox
    stderr: Outbox

    @contextmanager
    def copied_to(
        self,
        events_path: str | PathLike[str],
        log_path: str | PathLike[str],
        describe: Callable[["Event"], object] = lambda _: None,
    ) -> Iterator[None]:
        """Append events to one file as JSON, and stderr and what `describe` returns to a log.

        Each file is limited in size. Beyond the limit, only the end of each run is added.
        """
        from agentrun.events import Notice
        from agentrun.runner.output.capped import CappedLog

        mutex = threading.Lock()

        def copy(item: Item) -> None:
            with mutex:
                if isinstance(item, bytes):
                    log.write(item)
                    return
                events.write(f"{item.to_json()}\n".encode())
                if line := describe(item):
                    log.write(f"{line}\n".encode(errors="replace"))

        def gap(count: int) -> bytes:
            notice = Notice(message=f"{count:,} bytes of events are left out here")
            return f"{notice.to_json()}\n".encode()

        with ExitStack() as stack:
            file = stack.enter_context(open(events_path, "ab", 0))
            events = CappedLog([file], EVENTS_HEAD_BYTES - file.tell(), whole_records=True, gap=gap)
            stack.callback(events.close)
            file = stack.enter_context(open(log_path, "ab", 0))
            log = CappedLog([file], LOG_HEAD_BYTES - file.tell())
            stack.callback(log.close)
            for outbox in set(self):
                stack.enter_context(outbox.tapped(copy))
            yield
