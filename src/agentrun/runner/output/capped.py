"""Limits the size of a log, and keeps its end: that is where a program says why it failed."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

TAIL_BYTES = 1 << 20


def left_out_line(count: int) -> bytes:
    return f"\nagentrun: {count:,} bytes are left out here\n".encode()


class CappedLog:
    """Writes the first `head_bytes` at once, and the last `TAIL_BYTES` when it is closed.

    With `whole_records`, the data of one `write` is never cut, so the last may exceed the limit.
    `gap` returns what stands for the bytes that were left out.
    """

    def __init__(
        self,
        files: Sequence[IO[bytes]],
        head_bytes: int,
        *,
        whole_records: bool = False,
        gap: Callable[[int], bytes] = left_out_line,
    ) -> None:
        self._files, self._head_left = files, head_bytes
        self._whole_records, self._gap = whole_records, gap
        self._tail: deque[bytes] = deque()
        self._tail_size = self._dropped = 0

    def write(self, data: bytes) -> None:
        if self._head_left > 0:
            fits = len(data) <= self._head_left
            head = data[: self._head_left] if fits or not self._whole_records else b""
            self._head_left -= len(data)
            self._write(head)
            data = data[len(head) :]
        if data:
            self._tail.append(data)
            self._tail_size += len(data)
        while self._tail_size > TAIL_BYTES and len(self._tail) > self._whole_records:
            oldest = self._tail.popleft()
            kept = b"" if self._whole_records else oldest[self._tail_size - TAIL_BYTES :]
            self._tail.extendleft([kept] if kept else [])
            self._tail_size -= len(oldest) - len(kept)
            self._dropped += len(oldest) - len(kept)

    def close(self) -> None:
        self._write((self._gap(self._dropped) if self._dropped else b"") + b"".join(self._tail))

    def _write(self, data: bytes) -> None:
        for file in self._files:
            with suppress(OSError, ValueError):  # a full disk must not block the program
                file.write(data)
