"""Cuts a byte stream into lines, in linear time and bounded memory."""

MAX_LINE_BYTES = 64 << 20


class Framer:
    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        #: The unfinished line. One byte over the limit is enough to know that it is too long.
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[bytes | None]:
        """Return the completed lines, without newlines. A line over the limit becomes None."""
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join((self._pending, lines[0]))
            self._pending.clear()
        self._pending += rest[: self._limit + 1 - len(self._pending)]
        return [None if len(line) > self._limit else line for line in lines]

    def end(self) -> list[bytes | None]:
        """Return the last line, if it has no newline."""
        return self.feed(b"\n") if self._pending else []
