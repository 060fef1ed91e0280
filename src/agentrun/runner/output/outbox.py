"""Hands a run's output to a reader on another thread, so that a slow one delays no deadline."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from agentrun.events import Event

#: An event, or a piece of the runtime's stderr.
Item: TypeAlias = "Event | bytes"
_LIMIT_BYTES = 1 << 20


class Outbox:
    """Putting never blocks. Instead the supervisor stops reading its pipes while this is full."""

    def __init__(self, wake: Callable[[], object] | None = None) -> None:
        """`wake` is called when there is news, for a reader that cannot block in `take`."""
        self._changed = threading.Condition(threading.Lock())
        self._wake = wake
        self._items: list[Item] = []
        self._size = 0
        self.closed = False
        #: The reader went away.
        self.abandoned = False
        #: Sees all that is put, on the putting thread, whether or not the reader is there.
        self.tap: Callable[[list[Item]], None] | None = None

    @property
    def full(self) -> bool:
        return self._size >= _LIMIT_BYTES

    def put(self, items: list[Item], size: int) -> None:
        """`size` is roughly the memory that they hold."""
        if tap := self.tap:
            tap(items)
        with self._changed:
            if self.abandoned or not items:
                return
            self._items += items
            self._size += size
            self._changed.notify_all()
        if self._wake:
            self._wake()

    def take(self, timeout: float | None = None) -> list[Item] | None:
        """All that waits: nothing if the time ran out, and None once it is closed and empty."""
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
    """They may be one and the same. A run ends when its events are abandoned."""

    events: Outbox
    stderr: Outbox
