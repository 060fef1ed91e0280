"""Stays with a running agent: feeds its input, reads its output, and ends it when it must.

One thread, and no call that blocks for longer than a tick, so that every deadline holds. The
process is over when its warden exits, whoever still has its pipes open.
"""

import selectors
import signal
import time
from collections.abc import Callable
from io import FileIO

from agentrun.events import Notice
from agentrun.runner.output.framing import MAX_LINE_BYTES, Framer
from agentrun.runner.output.reporter import Reporter
from agentrun.runner.output.translator import Translator
from agentrun.runner.process.pipes import LARGEST_PIPE, Pipes
from agentrun.runner.process.servers import Servers
from agentrun.runner.process.stopping import TICK_S, Stopper
from agentrun.sandbox.process import Process

#: How long a runtime may be quiet after its last word; and after it took up work again.
LINGER_S = 5.0
LINGER_AT_WORK_S = 60.0
_CHUNK = 1 << 16


class Supervisor:
    def __init__(
        self,
        process: Process,
        pipes: Pipes,
        stream: Translator,
        reporter: Reporter,
        services: Servers,
        stopper: Stopper,
        idle_timeout: float | None,
    ) -> None:
        self._process = process
        self._pipes = pipes
        self._stream = stream
        self._reporter = reporter
        self._services = services
        self._stopper = stopper
        self._idle_timeout = idle_timeout
        self._framer = Framer()
        self._open: dict[FileIO, Callable[[bytes], None]] = {
            pipes.stdout: self._on_stdout,
            pipes.stderr: reporter.stderr,
        }
        #: When it last showed any life, and when it last did something that counts as work.
        self._alive_at = self._worked_at = time.monotonic()
        #: It had finished but would not exit, so its exit code means nothing.
        self.lingered = False

    def run(self) -> None:
        """Until the process and all that it started are gone."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.line, selectors.EVENT_READ)
            while not self._step(selector):
                self._enforce()
        self._stopper.notice_interrupt()
        self._process.finish()
        for pipe in list(self._open):
            for _ in range(LARGEST_PIPE // _CHUNK):  # bounded: a survivor could write for ever
                if not self._read(pipe):
                    break
        self._translate(self._framer.end())

    def _step(self, selector: selectors.BaseSelector) -> bool:
        """Move what can be moved within one tick. True when the process is over."""
        pipes, output = self._pipes, self._reporter.output
        outboxes = {pipes.stdout: output.events, pipes.stderr: output.stderr}
        for pipe, outbox in outboxes.items():
            _watch(selector, pipe, selectors.EVENT_READ, pipe in self._open and not outbox.full)
        if not pipes.stdin.closed:
            _watch(selector, pipes.stdin, selectors.EVENT_WRITE, bool(self._stream.input))
            if self._stream.input_closed and not self._stream.input:
                pipes.stdin.close()
        full = next((outbox for outbox in output if outbox.full), None)
        ready = [key.fileobj for key, _ in selector.select(0 if full else TICK_S)]
        if full:  # the wait is the reader's doing, not the agent's
            self._alive_at = self._worked_at = time.monotonic()
            if not ready:
                full.wait_for_room(TICK_S)
        if pipes.stdin in ready:
            self._write()
        elif pipes.stdin.closed:
            self._stream.input.clear()
        for pipe in outboxes:
            if pipe in ready:
                self._read(pipe)
        return self._process.line in ready and self._process.ended()

    def _write(self) -> None:
        unsent = self._stream.input
        try:
            del unsent[: self._pipes.stdin.write(unsent[:_CHUNK]) or 0]
        except BrokenPipeError:
            unsent.clear()

    def _read(self, pipe: FileIO) -> bool:
        data = pipe.read(_CHUNK)
        if data:
            self._alive_at = time.monotonic()
            self._open[pipe](data)
        elif data is not None:
            del self._open[pipe]
        return bool(data)

    def _on_stdout(self, data: bytes) -> None:
        self._worked_at = self._alive_at
        self._translate(self._framer.feed(data))

    def _translate(self, lines: list[bytes | None]) -> None:
        stream = self._stream
        whole = [line for line in lines if line is not None]
        self._reporter.raw(whole)
        for line in lines:
            if line is None:
                message = f"a line of output was over {MAX_LINE_BYTES >> 20} MiB, and was dropped"
                stream.events.append(Notice(message=message))
            else:
                stream.feed(line)
        self._reporter.events(stream.events, sum(map(len, whole)))
        stream.events.clear()

    def _enforce(self) -> None:
        stopper, stream, now = self._stopper, self._stream, time.monotonic()
        if self._reporter.output.events.abandoned:
            stopper.interrupt(signal.SIGPIPE, passed_on=signal.SIGTERM)
        gateway = self._services.gateway
        if stream.busy or (gateway and gateway.in_flight):
            self._alive_at = self._worked_at = now
        quiet = now - self._worked_at
        if self._services.halt or stream.fault:
            stopper.stop()
        elif stream.done and not stream.went_on:
            if quiet >= LINGER_S:
                self._let_go()
        elif self._idle_timeout and now - self._alive_at >= self._idle_timeout:
            stopper.time_out(f"nothing happened for --idle-timeout {self._idle_timeout:g} s")
        elif stream.done and quiet >= LINGER_AT_WORK_S:
            self._let_go()
        stopper.check()

    def _let_go(self) -> None:
        if not self._stopper.stopping:
            self.lingered = True
            self._stopper.stop()


def _watch(selector: selectors.BaseSelector, pipe: FileIO, event: int, wanted: bool) -> None:
    if wanted != (pipe in selector.get_map()):
        if wanted:
            selector.register(pipe, event)
        else:
            selector.unregister(pipe)
