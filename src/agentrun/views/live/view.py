"""The rich format: the text format's lines scroll above a panel of current activity.

Each write leaves the terminal as a shell expects it, so even SIGKILL leaves nothing to undo: the
cursor is never hidden, and rests at the start of the blank row above the panel. From there the
panel is erased downwards, which still works when a resize has rewrapped its rows.
"""

import codecs
import os
import time
from contextlib import suppress

from agentrun import events
from agentrun._base.sanitize import printable
from agentrun.runner.output.outbox import Item
from agentrun.views import streams
from agentrun.views.events import Line, Lines
from agentrun.views.live.activity import Activity
from agentrun.views.live.panel import FRAME_S, Painter

_ERASE_BELOW, _ERASE_RIGHT = "\x1b[J", "\x1b[K"
# A terminal may draw a character wider than rich expects. That must not make the row wrap.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"
_DEFAULT_SIZE = os.terminal_size((80, 24))
#: A piece of stderr waits this long, and up to this size, for the end of its line.
_HOLD_S, _HOLD_CHARACTERS = 1.0, 4096


class LiveView:
    """Shows any number of runs in a row. There is no panel between two runs."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._stderr = _Stderr()
        self._activity: Activity | None = None
        self._screen = Screen()
        self._painted = 0.0

    def show(self, items: list[Item]) -> None:
        """Print the items and update the panel. An empty list only updates the clock."""
        now = time.monotonic()
        lines = [line for item in items for line in self._lines_for(item, now)]
        if now - self._stderr.since > _HOLD_S:
            lines += self._stderr.rest()
        self._screen.draw(lines, self._panel(now))

    def close(self) -> None:
        self._screen.draw(self._stderr.rest(), [])

    def _lines_for(self, item: Item, now: float) -> list[Line]:
        if isinstance(item, bytes):
            return self._stderr.feed(item, now)
        before = []
        if isinstance(item, events.Start):
            self._activity, self._painted = Activity(item, now), 0.0
        elif isinstance(item, events.End):
            self._activity, before = None, self._stderr.rest()
        elif self._activity:
            self._activity.update(item, now)
        line = self._lines.of(item)
        return [*before, line] if line else before

    def _panel(self, now: float) -> list[str]:
        if not (self._activity and (size := self._screen.size())):
            return []
        if now - self._painted < FRAME_S:
            return self._screen.rows
        self._painted = now
        return self._screen.painter.panel(self._activity, self._lines.name, now, size)


class Screen:
    """Lines that scroll, above rows that are redrawn."""

    def __init__(self) -> None:
        self.painter = Painter()
        self.rows: list[str] = []

    def size(self) -> os.terminal_size | None:
        """The terminal's size, or None while no rows may be drawn."""
        return _size() if _in_foreground() else None

    def draw(self, lines: list[Line], rows: list[str]) -> None:
        if not lines and rows == self.rows:
            return
        frame = ""
        if self.rows and (lines or not rows) and _in_foreground():
            frame = f"\r{_ERASE_BELOW}"
        frame += "".join(f"{self.painter.line(line)}\n" for line in lines)
        if rows:
            # Rows are written over the old ones: erasing first would flicker.
            body = "".join(f"{_ERASE_RIGHT}\r\n{row}" for row in rows)
            frame += f"\r{_NO_WRAP}{body}{_ERASE_BELOW}{_WRAP}\r\x1b[{len(rows)}A"
        self.rows = rows
        streams.write(streams.STDOUT, frame.encode())


class _Stderr:
    """Cuts the runtime's stderr into lines, and labels each so that it cannot imitate an event."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._pending = ""
        #: When the last piece came.
        self.since = 0.0

    def feed(self, data: bytes, now: float) -> list[Line]:
        *whole, self._pending = (self._pending + self._decode(data)).split("\n")
        self.since = now
        lines = [_labelled(text) for text in whole if text.strip()]
        return lines + self.rest() if len(self._pending) > _HOLD_CHARACTERS else lines

    def rest(self) -> list[Line]:
        pending, self._pending = self._pending, ""
        return [_labelled(pending)] if pending.strip() else []


def _labelled(text: str) -> Line:
    text = printable(text.rstrip())
    if text.startswith("[debug] "):
        return Line("debug", "", text.removeprefix("[debug] "))
    return Line("stderr", "", text)


def _size() -> os.terminal_size:
    with suppress(OSError):
        if all(size := os.get_terminal_size(streams.STDOUT)):  # a new pty has none
            return size
    return _DEFAULT_SIZE


def _in_foreground() -> bool:
    """Whether drawing is allowed. A background job would draw over what the user is typing."""
    try:
        return os.tcgetpgrp(streams.STDOUT) in (0, os.getpgrp())
    except OSError:  # it is not the controlling terminal, so there are no jobs
        return True
