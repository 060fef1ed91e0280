"""Prints a run's output, on separate threads, so that a stalled reader delays no timeout."""

import codecs
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from agentrun._base.cancel import Flag
from agentrun._base.sanitize import printable
from agentrun.runner.output.outbox import Item, Outbox, Output
from agentrun.views import streams

if TYPE_CHECKING:
    from agentrun.views.events import Lines
    from agentrun.views.live.view import LiveView

#: How long to wait for a stalled reader after the time limit has passed, or after a signal.
AFTER_TIMEOUT_S = 10.0
AFTER_SIGNAL_S = 2.0
_POLL_S = 0.1

Sink = Callable[[list[Item]], None]


def default_format() -> str:
    return "rich" if os.isatty(streams.STDOUT) else "jsonl"


class Printer:
    """Prints the output of one run, or of several in a row. Nothing else may write meanwhile."""

    def __init__(self, format: str, lines: "Lines | None" = None) -> None:
        """`lines` formats events for `text` and `rich`. Pass a subclass to format other events."""
        #: Why events could not be written.
        self.error: OSError | None = None
        self._lines = lines
        self._live: LiveView | None = None
        dumb = os.environ.get("TERM") in ("dumb", "unknown")
        live = format == "rich" and os.isatty(streams.STDOUT) and not dumb
        events = Outbox()
        sink = _jsonl if format == "jsonl" else self._rich if live else self._text
        sinks: dict[Outbox, Sink] = {events: sink}
        # On one screen a second writer would corrupt the panel.
        one_screen = live and os.path.sameopenfile(streams.STDOUT, streams.STDERR)
        self.output = Output(events, events if one_screen else Outbox())
        sinks.setdefault(self.output.stderr, _stderr_sink())
        self._threads = [
            threading.Thread(target=self._pump, args=args, name="agentrun-output", daemon=True)
            for args in sinks.items()
        ]
        for thread in self._threads:
            thread.start()

    def finish(self, cancel: Flag, deadline: float | None = None) -> None:
        """Wait until all is printed. `deadline` is the time limit, on the monotonic clock."""
        for outbox in self.output:
            outbox.close()
        give_up = float("inf")
        if deadline is not None:
            give_up = max(deadline, time.monotonic()) + AFTER_TIMEOUT_S
        for thread in self._threads:
            while thread.is_alive() and time.monotonic() < give_up:
                if cancel.is_set():
                    give_up = min(give_up, time.monotonic() + AFTER_SIGNAL_S)
                thread.join(_POLL_S)
        if self._threads[0].is_alive():
            self.error = BrokenPipeError()

    def _pump(self, outbox: Outbox, sink: Sink) -> None:
        events = outbox is self.output.events
        try:
            while (items := outbox.take(_POLL_S if events else None)) is not None:
                if items:
                    sink(items)
                elif streams.has_no_reader(streams.STDOUT):
                    return
                elif self._live:
                    self._live.show([])
            if events and self._live:
                self._live.close()
        except OSError as error:
            self.error = error if events else self.error
        finally:
            outbox.abandon()

    def _text(self, items: list[Item]) -> None:
        shown = map(self._formatter().of, (item for item in items if not isinstance(item, bytes)))
        streams.print_lines(filter(None, shown))

    def _rich(self, items: list[Item]) -> None:
        if not self._live:  # the first event follows the spawn: rich loads while the agent starts
            from agentrun.views.live.view import LiveView

            self._live = LiveView(self._formatter())
        self._live.show(items)

    def _formatter(self) -> "Lines":
        if not self._lines:
            from agentrun.views.events import Lines

            self._lines = Lines()
        return self._lines


def _stderr_sink() -> Sink:
    """Forward the runtime's stderr. On a terminal, control characters are escaped."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    terminal = os.isatty(streams.STDERR)

    def sink(items: list[Item]) -> None:
        data = b"".join(item for item in items if isinstance(item, bytes))
        streams.write(streams.STDERR, printable(decode(data)).encode() if terminal else data)

    return sink


def _jsonl(items: list[Item]) -> None:
    streams.print_lines(item.to_json() for item in items if not isinstance(item, bytes))
