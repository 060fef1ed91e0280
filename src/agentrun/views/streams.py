"""Writes to stdout and stderr by descriptor, in full and without buffering."""

import contextlib
import os
import select

from agentrun._base.sanitize import one_line

STDOUT, STDERR = 1, 2


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # the caller shares a non-blocking pipe with us
            select.select([], [descriptor], [])


def warn(message: str) -> None:
    with contextlib.suppress(OSError):
        write(STDERR, f"agentrun: {one_line(message)}\n".encode())


def has_no_reader(descriptor: int) -> bool:
    """Whether a write would fail. A run that prints nothing would not notice otherwise."""
    if not hasattr(select, "poll"):
        return False
    poll = select.poll()
    poll.register(descriptor, 0)
    return any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poll.poll(0))
