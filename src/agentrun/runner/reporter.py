"""The one way out for all that a run tells: events, stderr and the raw file. All is redacted."""

import os
from contextlib import ExitStack, suppress
from io import BufferedWriter

from agentrun.errors import Rejected
from agentrun.events import Event, Notice
from agentrun.redact import Redactor
from agentrun.runner.outbox import Output
from agentrun.terminal import one_line

_EVENT_BYTES = 400  # what an event weighs beside its text
_TAIL_BYTES = 4096


def check_raw(path: str) -> None:
    """Creates and empties nothing, so that a dry run can tell too."""
    place = path if os.path.exists(path) else os.path.dirname(path) or "."
    if os.path.isdir(path) or not os.access(place, os.W_OK):
        raise Rejected(f"cannot write --raw {path}; name a file in a folder that you can write to")


class Reporter:
    def __init__(self, output: Output, redactor: Redactor, *, debug: bool) -> None:
        self.output = output
        self._redactor = redactor
        self._debug = debug
        self._raw: BufferedWriter | None = None
        self._held = b""
        self._tail = b""

    def open_raw(self, path: str, cleanup: ExitStack) -> None:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        except OSError as error:
            raise Rejected(f"cannot write --raw {path}: {error.strerror}; correct it") from None
        self._raw = open(descriptor, "wb")  # noqa: SIM115
        cleanup.callback(self._close_raw)

    def event(self, event: Event) -> None:
        """Safe on any thread."""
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
                self._close_raw()
                self.event(Notice(message=f"--raw is incomplete: {error.strerror}"))

    def stderr(self, data: bytes) -> None:
        ready, self._held = self._redactor.split(self._held + data)
        self._pass_on(ready)

    def end_stderr(self) -> str:
        """Lets out what was held back, and gives the last of it all."""
        self._pass_on(self._held)
        self._held = b""
        return self._tail.decode(errors="replace").strip()

    def debug(self, message: str) -> None:
        if self._debug:
            line = f"[debug] {one_line(self._redactor.text(message))}\n".encode()
            self.output.stderr.put([line], len(line))

    def _pass_on(self, data: bytes) -> None:
        if data:
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
            self.output.stderr.put([data], len(data) + 50)

    def _close_raw(self) -> None:
        raw, self._raw = self._raw, None
        if raw:
            with suppress(OSError):
                raw.close()
