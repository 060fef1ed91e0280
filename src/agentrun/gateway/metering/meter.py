"""Reads usage, model and ending from an answer's bytes as they pass.

The result does not depend on how the bytes were split, and no input raises. Only the current
event is buffered, and an event over the size limit is skipped.
"""

import json
from collections.abc import Callable

from agentrun._base.text import MIB
from agentrun.gateway.protocols.base import Dialect, Json, Reading
from agentrun.plugin import objects

MAX_EVENT_BYTES = 64 * MIB


class Meter:
    """Parses server-sent events or JSON. The first byte decides, as Content-Type is unreliable."""

    def __init__(
        self,
        dialect: Dialect,
        reading: Reading,
        limit: int = MAX_EVENT_BYTES,
        on_event: Callable[[Json], None] | None = None,
    ) -> None:
        """`on_event` gets each parsed event, so that nothing else has to parse it again."""
        self._on_event = on_event
        self.reading = reading
        self._dialect = dialect
        self._limit = limit
        self._is_json: bool | None = None
        self._after_cr = False
        self._line = bytearray()
        self._data = bytearray()

    def feed(self, chunk: bytes) -> None:
        if self._is_json is None:
            if not (chunk := chunk.lstrip(b" \t\r\n\xef\xbb\xbf")):
                return
            self._is_json = chunk[0] in b"{["
        if self._is_json:
            self._append(self._data, chunk)
        elif chunk:
            if self._after_cr:
                chunk = chunk.removeprefix(b"\n")
            self._after_cr = chunk.endswith(b"\r")
            for piece in chunk.splitlines(keepends=True):
                self._append(self._line, piece.rstrip(b"\r\n"))
                if piece[-1] in b"\r\n":
                    self._end_line()

    def close(self) -> None:
        """Parse the last event, which may lack its closing blank line."""
        self._end_line()
        self._end_event()

    def _append(self, buffer: bytearray, data: bytes | bytearray) -> None:
        """Append up to one byte past the limit. That length marks the buffer as too large."""
        buffer += data[: self._limit + 1 - len(buffer)]

    def _end_line(self) -> None:
        if not self._line:
            self._end_event()
        elif self._line.startswith(b"data:"):
            self._line[:5] = b"    \n"  # white space to JSON, and keeps the line's length
            self._append(self._data, self._line)
        self._line.clear()

    def _end_event(self) -> None:
        data, self._data = self._data, bytearray()
        if not data or len(data) > self._limit:
            return
        try:
            value = json.loads(data.decode("utf-8", "replace"))
        except (ValueError, RecursionError):
            self.reading.complete |= data.strip() == b"[DONE]"
            return
        for event in [value] if isinstance(value, dict) else objects(value):
            self._dialect.read(event, self.reading)
            if self._on_event:
                self._on_event(event)
