"""Prints a run's output, on threads of its own: a reader that stalls delays no deadline."""

import codecs
import os
import threading
import time
from collections.abc import Callable

from agentrun.cancel import Flag
from agentrun.cli import streams
from agentrun.events import Event
from agentrun.runner.outbox import Item, Outbox, Output
from agentrun.terminal import printable

#: How long a stalled reader is waited for, once the time limit has passed or a signal came.
AFTER_TIMEOUT_S = 10.0
AFTER_SIGNAL_S = 2.0
_LOOK_S = 0.1

Sink = Callable[[list[Item]], None]


def default_format() -> str:
    return "rich" if os.isatty(streams.STDOUT) else "jsonl"


class Printer:
    def __init__(self, format: str) -> None:
        self.output = Output(Outbox(), Outbox())
        #: Why events could not be written.
        self.error: OSError | None = None
        sink = _jsonl if format == "jsonl" else _text()
        self._threads = [
            threading.Thread(target=self._pump, args=args, name="agentrun-output", daemon=True)
            for args in ((self.output.events, sink), (self.output.stderr, stderr_sink()))
        ]
        for thread in self._threads:
            thread.start()

    def finish(self, cancel: Flag, deadline: float | None = None) -> None:
        """Wait until all is printed. `deadline` is the time limit's, by the monotonic clock."""
        for outbox in self.output:
            outbox.close()
        give_up = float("inf")
        if deadline is not None:
            give_up = max(deadline, time.monotonic()) + AFTER_TIMEOUT_S
        for thread in self._threads:
            while thread.is_alive() and time.monotonic() < give_up:
                if cancel.is_set():
                    give_up = min(give_up, time.monotonic() + AFTER_SIGNAL_S)
                thread.join(_LOOK_S)
        if self._threads[0].is_alive():
            self.error = BrokenPipeError()

    def _pump(self, outbox: Outbox, sink: Sink) -> None:
        events = outbox is self.output.events
        try:
            while (items := outbox.take(_LOOK_S if events else None)) is not None:
                if items:
                    sink(items)
                elif streams.has_no_reader(streams.STDOUT):
                    break
        except OSError as error:
            self.error = error if events else self.error
        finally:
            outbox.abandon()


def stderr_sink() -> Sink:
    """Passes the runtime's stderr on: as it is, or made harmless for a terminal."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    terminal = os.isatty(streams.STDERR)

    def sink(items: list[Item]) -> None:
        data = b"".join(item for item in items if isinstance(item, bytes))
        streams.write(streams.STDERR, printable(decode(data)).encode() if terminal else data)

    return sink


def _jsonl(items: list[Item]) -> None:
    lines = [item.to_json() for item in items if isinstance(item, Event)]
    streams.write(streams.STDOUT, "\n".join([*lines, ""]).encode())


def _text() -> Sink:
    from agentrun.cli.text import Lines

    lines = Lines()

    def sink(items: list[Item]) -> None:
        shown = (lines.of(item) for item in items if isinstance(item, Event))
        streams.write(streams.STDOUT, "".join(f"{line}\n" for line in shown if line).encode())

    return sink
