"""Writes the log of an untrusted command. The command gets a pipe, never the file.

The output is redacted and limited in size.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agentrun.events import Event, Network, Notice
from agentrun.redact import Redactor
from agentrun.runner.output.capped import TAIL_BYTES as TAIL_BYTES
from agentrun.runner.output.capped import CappedLog

_DRAIN_S = 5.0


@contextmanager
def logging_to(paths: Iterable[str | Path], redactor: Redactor, head_bytes: int) -> Iterator[int]:
    """Yield a pipe to write to. Each file gets the first `head_bytes` at once, the tail last."""

    def pump() -> None:
        pending = b""
        with open(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                ready, pending = redactor.split(pending + chunk)
                log.write(ready)
        log.write(pending)

    with ExitStack() as stack:
        files = [stack.enter_context(open(path, "ab", buffering=0)) for path in paths]
        log = CappedLog(files, head_bytes)
        source, sink = os.pipe()
        thread = threading.Thread(target=pump, name="agentrun-log", daemon=True)
        thread.start()
        try:
            yield sink
        finally:
            os.close(sink)
            thread.join(_DRAIN_S)
            log.close()


def log_line(event: Event) -> str | None:
    """Format an event as a log line, or return None to skip it. The line is not redacted."""
    if isinstance(event, Notice):
        return f"agentrun: {event.message}"
    if isinstance(event, Network) and not event.allowed:
        return f"agentrun: net denied {event.target} ({event.reason})"
    return None
