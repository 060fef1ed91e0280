"""Writes the lines of a transcript's file, and finds room for the last ones on a full disk."""

import os
from collections import deque
from contextlib import suppress
from typing import BinaryIO

from agentrun._base.locks import release

#: How many of the latest lines the last ones may replace.
_REPLACEABLE = 500


class LineFile:
    def __init__(self, file: BinaryIO) -> None:
        #: The size of the whole lines.
        self.size = 0
        self._file = file
        #: Where those lines end.
        self._ends: deque[int] = deque(maxlen=_REPLACEABLE)

    def append(self, line: bytes) -> None:
        """After an `OSError`, a part of the line may be in the file."""
        self._write(line)
        self.size += len(line)
        self._ends.append(self.size)

    def force(self, note: bytes, last: bytes) -> None:
        """After a failure, add these two lines. If there is no room, overwrite the latest ones.

        The file never shrinks, because a reader may have mapped it. Spaces fill the note's line.
        """
        for _ in range(2):
            with suppress(OSError):
                stop = self._file.seek(0, os.SEEK_END)
                self._file.seek(self.size)
                self._write(note[:-1].ljust(stop - self.size - len(last) - 1) + b"\n" + last)
                return
            with suppress(OSError, ValueError):
                latest = self._file.seek(0, os.SEEK_END) - len(note) - len(last)
                self.size = max(end for end in self._ends if end <= latest)

    def close(self) -> None:
        with suppress(OSError), self._file:
            release(os.dup(self._file.fileno()))

    def _write(self, data: bytes) -> None:
        while data:
            data = data[self._file.write(data) :]
