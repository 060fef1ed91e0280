"""Reads a transcript's file, which its run may still be writing."""

import mmap
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from agentrun._base.locks import try_lock
from agentrun._base.usage import Totals
from agentrun.errors import Rejected
from agentrun.transcript.entries import VERSION, End, Entry, Header, ModelCall, parse_entry

_POLL_S = 0.1


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    header: Header
    end: End | None
    running: bool
    #: Until the end, a cost is known only where the service or the CLI has stated it.
    usage: Totals
    size: int
    #: When the last entry was written, in seconds since the epoch.
    modified: float

    @property
    def status(self) -> str:
        return self.end.status if self.end else "running" if self.running else "killed"


def is_running(file: BinaryIO) -> bool:
    """Whether the run still has its lock. If not, the caller has a shared one until it closes."""
    return not try_lock(file.fileno(), shared=True)


def read_header(file: BinaryIO) -> Header:
    header = _parse(file, file.readline(), "its first line")
    if not isinstance(header, Header):
        raise Rejected(f"{file.name} is not a transcript")
    if header.version > VERSION:
        raise Rejected(f"{file.name} was written by a newer agentrun", fix="upgrade this one")
    return header


def read_entries(file: BinaryIO, keep_waiting: Callable[[], bool] | None = None) -> Iterator[Entry]:
    """Yield the entries. While the run lives and `keep_waiting` agrees, wait for more.

    A last line without a newline is left out: it is being written, or its writer was killed.
    """
    yield read_header(file)
    number = 1
    while True:
        may_grow = keep_waiting and is_running(file)
        while (line := file.readline()).endswith(b"\n"):
            number += 1
            if entry := _parse(file, line, f"line {number}"):
                yield entry
            if isinstance(entry, End):
                return
        if not (may_grow and keep_waiting and keep_waiting()):
            return
        file.seek(-len(line), os.SEEK_CUR)
        time.sleep(_POLL_S)


def read_summary(file: BinaryIO) -> RunSummary:
    """Read the first line and the last. Without an end, also find the last model call."""
    running, header = is_running(file), read_header(file)
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        stop = data.rfind(b"\n")

        def entry_after(newline: int, kind: type[Entry]) -> Entry | None:
            if newline < 0 or data[newline : newline + len(_start(kind))] != _start(kind):
                return None
            return _parse(file, data[newline : data.find(b"\n", newline + 1)], "a line")

        last = entry_after(data.rfind(b"\n", 0, max(stop, 0)), End)
        last = last or entry_after(data.rfind(_start(ModelCall), 0, max(stop, 0)), ModelCall)
    end, status = last if isinstance(last, End) else None, os.fstat(file.fileno())
    return RunSummary(
        header=header,
        end=end,
        running=running and not end,
        usage=end.usage if end else last.total if isinstance(last, ModelCall) else Totals(),
        size=status.st_size,
        modified=status.st_mtime,
    )


def _start(kind: type[Entry]) -> bytes:
    return f'\n{{"type":"{kind.type}"'.encode()


def _parse(file: BinaryIO, line: bytes, where: str) -> Entry | None:
    try:
        return parse_entry(line)
    except ValueError as error:
        raise Rejected(f"{file.name} is damaged in {where} ({error!s:.100})") from None
