"""Writes to stdout and stderr by descriptor, in full and without buffering."""

import contextlib
import os
import select
from collections.abc import Callable, Iterable

from agentrun._base.sanitize import one_line

STDOUT, STDERR = 1, 2
#: Takes a text and an ANSI style, such as `1;32`.
Paint = Callable[[str, str], str]


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # the caller shares a non-blocking pipe with us
            select.select([], [descriptor], [])


def print_lines(lines: Iterable[object]) -> None:
    """Print to stdout as UTF-8, whatever the locale."""
    write(STDOUT, "".join(f"{line}\n" for line in lines).encode())


def print_line(line: str) -> None:
    print_lines([line])


def painter(wanted: bool = True) -> Paint:
    """A function that colours text if that is wanted and stdout shows colours."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    colour = wanted and not plain and os.isatty(STDOUT)
    return lambda text, style: f"\x1b[{style}m{text}\x1b[0m" if colour and style else text


def terminal_width() -> int | None:
    """None if stdout is no terminal, or one without a size."""
    return os.get_terminal_size(STDOUT).columns or None if os.isatty(STDOUT) else None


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
