"""Redacts and sends all of a run's output: events, stderr and the raw file."""

import codecs
from io import BufferedWriter

from agentrun._base.sanitize import one_line
from agentrun.events import Event, Notice
from agentrun.redact import Redactor
from agentrun.runner.output.outbox import Output

_EVENT_BYTES = 400  # the memory that an event uses, apart from its text
_TAIL_BYTES = 4096


class Reporter:
    def __init__(
        self, output: Output, redactor: Redactor, raw: BufferedWriter | None, *, debug: bool
    ) -> None:
        self.output = output
        self._redactor = redactor
        self._debug = debug
        self._raw = raw
        self._pending = b""
        self._tail = b""

    def event(self, event: Event) -> None:
        """Send one event. Safe on any thread."""
        self.events([event], 0)

    def events(self, events: list[Event], text_bytes: int) -> None:
        size = text_bytes + _EVENT_BYTES * len(events)
        self.output.events.put(list(map(self._redactor.event, events)), size)

    def raw(self, lines: list[bytes]) -> None:
        if self._raw and lines:
            try:
                self._raw.writelines(self._redactor.line(line) + b"\n" for line in lines)
                self._raw.flush()
            except OSError as error:
                self._raw = None
                self.event(Notice(message=f"--raw is incomplete: {error.strerror}"))

    def stderr(self, data: bytes) -> None:
        ready, rest = self._redactor.split(self._pending + data)
        _, end = codecs.utf_8_decode(ready, "replace", False)  # readers decode each chunk alone
        self._pending = ready[end:] + rest
        self._send_stderr(ready[:end])

    def end_stderr(self) -> str:
        """Send the buffered rest of stderr, and return its last few kilobytes."""
        self._send_stderr(self._pending)
        self._pending = b""
        return self._tail.decode(errors="replace").strip()

    def debug(self, message: str) -> None:
        if self._debug:
            line = f"[debug] {one_line(self._redactor.text(message))}\n".encode()
            self.output.stderr.put([line], len(line))

    def _send_stderr(self, data: bytes) -> None:
        if data:
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
            self.output.stderr.put([data], len(data) + 50)
