"""Runs setup commands and checks: in the sandbox, with the run's environment and no model."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any

from agentrun.delegation.caches import Cache
from agentrun.delegation.host import Host
from agentrun.delegation.receipt import Check
from agentrun.events import Event, Network, Notice
from agentrun.redact import Redactor
from agentrun.request import EXEC_OPTIONS, Request
from agentrun.runner.environment import without
from agentrun.runner.execute import Command

#: A log keeps this much of the start of the output, and this much of its end.
HEAD_BYTES, TAIL_BYTES = 8 << 20, 1 << 20
_DRAIN_S = 5.0


class Commands:
    """For one checkout. `options` are a run's, and `prefix` starts the path of each log."""

    def __init__(
        self,
        options: Mapping[str, Any],
        cache: Cache | None,
        prefix: str,
        round: int,
        redactor: Redactor,
        host: Host,
    ) -> None:
        self._options = {name: options[name] for name in EXEC_OPTIONS if name in options}
        self._cache = cache
        self._prefix = prefix
        self._round = round
        self._redactor = redactor
        self._host = host

    def set_up(self, lines: Sequence[str], hosts: Sequence[str]) -> list[Check]:
        """Up to the first that fails."""
        options = dict(self._options)
        if hosts and options.get("network") != "full":
            options |= {"network": None, "allow_host": [*options.get("allow_host", ()), *hosts]}
        done: list[Check] = []
        for number, line in enumerate(lines, 1):
            if all(check.passed for check in done) and not self._host.stopping:
                done.append(self._run("setup", number, line, options))
        return done

    def check(self, lines: Sequence[str]) -> list[Check]:
        """All of them, so that one repair can answer every failure."""
        return [
            self._run("check", number, line, self._options)
            for number, line in enumerate(lines, 1)
            if not self._host.stopping
        ]

    def _run(self, stage: str, number: int, line: str, options: Mapping[str, Any]) -> Check:
        host, shown, started = self._host, self._redactor.text(line), time.monotonic()
        path = f"{self._prefix}{stage}-{number}.log"
        host.tell(stage, shown)
        with ExitStack() as cleanup:
            log = _Log(cleanup.enter_context(open(path, "wb", buffering=0)), self._redactor)
            cleanup.callback(log.close)
            command = Command(["/bin/sh", "-c", line], Request(options), host.environ, cleanup)
            command.env = without(command.env, command.around.private.keys, ())
            if self._cache:
                self._cache.link_into(command.enclosure.scratch.home)
            nothing = cleanup.enter_context(open(os.devnull, "rb")).fileno()
            executed = command.perform((nothing, log.pipe, log.pipe), log.note, host.cancel)
        check = Check(
            command=shown,
            exit_code=executed.exit_code,
            log=path,
            timed_out=executed.status == "timeout",
            duration_ms=round((time.monotonic() - started) * 1000),
            round=self._round,
        )
        if not check.passed:
            host.tell(stage, f"{shown} {check.ending}", "failed")
        return check


def tail(check: Check, size: int) -> str:
    """The end of its output, or nothing if the log is gone."""
    with suppress(OSError), open(check.log, "rb") as log:
        cut = log.seek(max(0, log.seek(0, os.SEEK_END) - size))
        text = log.read().decode(errors="replace").replace("\0", "")
        return (f"…{text}" if cut else text).rstrip()
    return ""


class _Log:
    """The command gets a pipe, never the file. What comes through is redacted and bounded."""

    def __init__(self, file: IO[bytes], redactor: Redactor) -> None:
        self._file = file
        self._redactor = redactor
        self._size = 0
        self._tail = b""
        self._notes: list[str] = []
        source, self.pipe = os.pipe()
        self._thread = threading.Thread(target=self._pump, args=(source,), daemon=True)
        self._thread.start()

    def note(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._notes.append(event.message)
        elif isinstance(event, Network) and not event.allowed:
            self._notes.append(f"net denied {event.host}:{event.port} ({event.reason})")

    def close(self) -> None:
        os.close(self.pipe)
        self._thread.join(_DRAIN_S)
        if (dropped := self._size - HEAD_BYTES - TAIL_BYTES) > 0:
            self._write(f"\nagentrun: {dropped:,} bytes are left out here\n".encode())
        notes = "".join(f"agentrun: {note}\n" for note in self._notes[:100])
        self._write(self._tail + self._redactor.text(notes).encode(errors="replace"))

    def _pump(self, source: int) -> None:
        held = b""
        with open(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                ready, held = self._redactor.split(held + chunk)
                self._add(ready)
        self._add(held)

    def _add(self, data: bytes) -> None:
        room = max(0, HEAD_BYTES - self._size)
        self._size += len(data)
        self._write(data[:room])
        self._tail = (self._tail + data[room:])[-TAIL_BYTES:]

    def _write(self, data: bytes) -> None:
        with suppress(OSError, ValueError):  # a full disk must not block the command
            self._file.write(data)
