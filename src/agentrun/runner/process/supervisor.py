"""Supervises a running agent: writes its input, reads its output, and stops it when necessary.

It uses one thread, and no call blocks for longer than a tick, so every deadline is met. The agent
has ended when the sandbox's top process exits, even if another process still has its pipes open.
"""

import selectors
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from io import FileIO

from agentrun.events import Notice
from agentrun.plugin import Failure
from agentrun.runner.mcp_exits import McpExits
from agentrun.runner.output.framing import MAX_LINE_BYTES, Framer
from agentrun.runner.output.reporter import Reporter
from agentrun.runner.output.translator import Translator
from agentrun.runner.process.pipes import LARGEST_PIPE, Pipes
from agentrun.runner.process.servers import Servers
from agentrun.runner.process.stopping import TICK_S, Stopper
from agentrun.sandbox.process import Process

#: How long a runtime may be silent after its result, and if it started more work after that.
LINGER_S = 5.0
LINGER_AT_WORK_S = 60.0
#: A runtime that prints more than this is stopped, since it may never end.
MAX_STDERR_BYTES = 1 << 30
MAX_STDOUT_BYTES = 4 << 30
MAX_STDOUT_LINES = 10_000_000
_CHUNK = 1 << 16


@dataclass
class Supervisor:
    _process: Process
    _pipes: Pipes
    _translator: Translator
    _reporter: Reporter
    _servers: Servers
    _stopper: Stopper
    _mcp_exits: McpExits
    _idle_timeout: float | None

    def __post_init__(self) -> None:
        self._framer = Framer()
        self._readers: dict[FileIO, Callable[[bytes], None]] = {
            self._pipes.stdout: self._on_stdout,
            self._pipes.stderr: self._reporter.stderr,
        }
        self._printed = dict.fromkeys(self._readers, 0)
        self._lines = 0
        #: The time of its last activity, including stderr and excluding it.
        self._alive_at = self._worked_at = time.monotonic()
        #: It had finished but would not exit, so its exit code means nothing.
        self.lingered = False

    def run(self) -> None:
        """Run until the process and all its descendants have ended."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.line, selectors.EVENT_READ)
            while not self._step(selector):
                self._check_stop()
        self._stopper.check_interrupt()
        self._process.finish()
        self._stopper.check_resources(ended=True)
        for pipe in list(self._readers):
            for _ in range(LARGEST_PIPE // _CHUNK):  # a process left behind could write forever
                if not self._read(pipe):
                    break
        self._translate(self._framer.end())

    def _step(self, selector: selectors.BaseSelector) -> bool:
        """Read and write for at most one tick. Returns True when the process has ended."""
        pipes, output = self._pipes, self._reporter.output
        outboxes = {pipes.stdout: output.events, pipes.stderr: output.stderr}
        for pipe, outbox in outboxes.items():
            _watch(selector, pipe, selectors.EVENT_READ, pipe in self._readers and not outbox.full)
        if not pipes.stdin.closed:
            _watch(selector, pipes.stdin, selectors.EVENT_WRITE, bool(self._translator.input))
            if self._translator.input_closed and not self._translator.input:
                pipes.stdin.close()
        full = next((outbox for outbox in output if outbox.full), None)
        ready = [key.fileobj for key, _ in selector.select(0 if full else TICK_S)]
        if full:  # waiting for a slow reader does not count as idle time
            self._alive_at = self._worked_at = time.monotonic()
            if not ready:
                full.wait_for_room(TICK_S)
        if pipes.stdin in ready:
            self._write()
        elif pipes.stdin.closed:
            self._translator.input.clear()
        for pipe in outboxes:
            if pipe in ready:
                self._read(pipe)
        return self._process.line in ready and self._process.ended()

    def _write(self) -> None:
        unsent = self._translator.input
        try:
            del unsent[: self._pipes.stdin.write(unsent[:_CHUNK]) or 0]
        except BrokenPipeError:
            unsent.clear()

    def _read(self, pipe: FileIO) -> bool:
        data = pipe.read(_CHUNK)
        if data:
            self._alive_at = time.monotonic()
            self._printed[pipe] += len(data)
            self._readers[pipe](data)
        elif data is not None:
            del self._readers[pipe]
        return bool(data)

    def _on_stdout(self, data: bytes) -> None:
        self._worked_at = self._alive_at
        self._translate(self._framer.feed(data))

    def _translate(self, lines: list[bytes | None]) -> None:
        translator = self._translator
        self._lines += len(lines)
        whole = [line for line in lines if line is not None]
        self._reporter.raw(whole)
        if not translator.done:  # after that, the CLI itself stops its servers
            translator.events += (Notice(message=each) for each in self._mcp_exits.new_warnings())
        for line in lines:
            if line is None:
                message = f"a line of output was over {MAX_LINE_BYTES >> 20} MiB, and was dropped"
                translator.events.append(Notice(message=message))
            else:
                translator.feed(line)
        self._reporter.events(translator.events, sum(map(len, whole)))
        translator.events.clear()

    def _check_stop(self) -> None:
        stopper, translator, now = self._stopper, self._translator, time.monotonic()
        if self._reporter.output.events.abandoned:
            stopper.interrupt(signal.SIGPIPE, send=signal.SIGTERM)
        gateway = self._servers.gateway
        if translator.busy or (gateway and gateway.in_flight):
            self._alive_at = self._worked_at = now
        quiet = now - self._worked_at
        if excess := self._excess():
            translator.fault = translator.fault or Failure("protocol", f"it printed over {excess}")
        if self._servers.must_stop or translator.fault:
            stopper.stop()
        elif translator.done and not translator.worked_after_done:
            if quiet >= LINGER_S:
                self._stop_lingering()
        elif self._idle_timeout and now - self._alive_at >= self._idle_timeout:
            stopper.time_out(f"nothing happened for --idle-timeout {self._idle_timeout:g} s")
        elif translator.done and quiet >= LINGER_AT_WORK_S:
            self._stop_lingering()
        stopper.check()

    def _excess(self) -> str | None:
        """The limit on output that the runtime has exceeded."""
        if self._printed[self._pipes.stderr] > MAX_STDERR_BYTES:
            return f"{MAX_STDERR_BYTES >> 30} GiB to stderr"
        if self._printed[self._pipes.stdout] > MAX_STDOUT_BYTES:
            return f"{MAX_STDOUT_BYTES >> 30} GiB to stdout"
        return f"{MAX_STDOUT_LINES:,} lines to stdout" if self._lines > MAX_STDOUT_LINES else None

    def _stop_lingering(self) -> None:
        if not self._stopper.stopping:
            self.lingered = True
            self._stopper.stop()


def _watch(selector: selectors.BaseSelector, pipe: FileIO, event: int, wanted: bool) -> None:
    if wanted != (pipe in selector.get_map()):
        if wanted:
            selector.register(pipe, event)
        else:
            selector.unregister(pipe)
