"""Writes the log of an untrusted command. The command gets a pipe, never the file.

The output is redacted and limited in size. Its end is always kept, because that is where a command
says why it failed.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentrun.events import Event, Network, Notice
from agentrun.redact import Redactor

TAIL_BYTES = 1 << 20
_DRAIN_S = 5.0


@contextmanager
def logging_to(paths: Iterable[str | Path], redactor: Redactor, head_bytes: int) -> Iterator[int]:
    """Yield a pipe to write to. Each file gets the first `head_bytes` at once, the tail last."""
    head_left, tail, dropped = head_bytes, b"", 0

    def write(data: bytes) -> None:
        for file in files:
            with suppress(OSError, ValueError):  # a full disk must not block the command
                file.write(data)

    def add(data: bytes) -> None:
        nonlocal head_left, tail, dropped
        head, rest = data[:head_left], tail + data[head_left:]
        write(head)
        head_left -= len(head)
        tail, dropped = rest[-TAIL_BYTES:], dropped + max(0, len(rest) - TAIL_BYTES)

    def pump() -> None:
        pending = b""
        with open(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                ready, pending = redactor.split(pending + chunk)
                add(ready)
        add(pending)

    with ExitStack() as stack:
        files = [stack.enter_context(open(path, "ab", buffering=0)) for path in paths]
        source, sink = os.pipe()
        thread = threading.Thread(target=pump, name="agentrun-log", daemon=True)
        thread.start()
        try:
            yield sink
        finally:
            os.close(sink)
            thread.join(_DRAIN_S)
            if dropped:
                write(f"\nagentrun: {dropped:,} bytes are left out here\n".encode())
            write(tail)


def log_line(event: Event) -> str | None:
    """Format an event as a log line, or return None to skip it. The line is not redacted."""
    if isinstance(event, Notice):
        return f"agentrun: {event.message}"
    if isinstance(event, Network) and not event.allowed:
        return f"agentrun: net denied {event.host}:{event.port} ({event.reason})"
    return None
