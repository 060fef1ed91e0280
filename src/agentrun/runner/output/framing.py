"""Cuts a byte stream into lines, in linear time and bounded memory."""

MAX_LINE_BYTES = 64 << 20


class Framer:
    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, data: bytes) -> list[bytes | None]:
        """Return the completed lines, without newlines. A line over the limit becomes None."""
        *whole, rest = data.split(b"\n")
        lines: list[bytes | None] = [None if len(line) > self._limit else line for line in whole]
        if whole and self._size:
            self._keep(whole[0])
            lines[0] = self._take()
        self._keep(rest)
        return lines

    def end(self) -> list[bytes | None]:
        """Return the last line, if it has no newline."""
        return [self._take()] if self._size else []

    def _keep(self, part: bytes) -> None:
        self._size += len(part)
        if self._size > self._limit:
            self._parts.clear()
        elif part:
            self._parts.append(part)

    def _take(self) -> bytes | None:
        line = b"".join(self._parts) if self._size <= self._limit else None
        self._parts, self._size = [], 0
        return line
