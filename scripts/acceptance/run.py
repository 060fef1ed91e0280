"""One start of the agentrun executable, recorded in a folder."""

import json
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from acceptance.verdict import Failed, expect

Event = dict[str, Any]
#: The timeout of every wait. A run's own --timeout is shorter.
PATIENCE_S = 660
_EXIT_CODES = {"finished": 0, "failed": 1, "rejected": 2, "timeout": 3, "limit": 4}


def until(condition: Callable[[], object], seconds: float = PATIENCE_S) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Run:
    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, record: Path
    ) -> None:
        self.cwd, self.record = cwd, record
        self.seconds: float | None = None
        record.mkdir(parents=True, exist_ok=True)
        (record / "cmd.txt").write_text(f"{shlex.join(argv)}\n", "utf-8", "replace")
        (record / "raw.jsonl").touch()
        self._started = time.monotonic()
        with open(record / "stdout.jsonl", "wb") as out, open(record / "stderr.txt", "wb") as err:
            self.process = subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )

    def wait(self, seconds: float = PATIENCE_S) -> "Run":
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise Failed(f"agentrun was still running after {seconds:g} s") from None
        finally:
            if self.seconds is None:
                self.seconds = time.monotonic() - self._started
                (self.record / "duration_ms").write_text(f"{round(self.seconds * 1000)}\n")
            if self.process.returncode is not None:
                (self.record / "exit_code").write_text(f"{self.process.returncode}\n")
        return self

    def stop(self) -> None:
        self.process.terminate()
        until(self.is_over, 10)
        self.process.kill()
        self.wait()

    def is_over(self) -> bool:
        return self.process.poll() is not None

    def reaches(self, file: str) -> None:
        """Waits until the agent has made that file."""
        until(lambda: (self.cwd / file).exists() or self.is_over())
        expect((self.cwd / file).exists(), f"the agent never made {file}: {self._last_words()}")

    def read(self, name: str) -> str:
        return (self.record / name).read_bytes().decode(errors="replace")

    @property
    def output(self) -> str:
        """Everything that the run printed or recorded."""
        return "".join(map(self.read, ("stdout.jsonl", "stderr.txt", "raw.jsonl")))

    def exits(self, code: int) -> "Run":
        found = self.wait().process.returncode
        expect(found == code, f"exit {found}, not {code}: {self._last_words()}")
        return self

    def ends(self, status: str, failure: str | None = None, *, signal: int = 0) -> "Run":
        """Wait for the end, and check that the status and the exit code both match."""
        end = self.exits(128 + signal if signal else _EXIT_CODES[status]).end
        expect(end["status"] == status, f"status {end['status']}, not {status}: {end['detail']}")
        expect(not failure or end["failure"] == failure, f"failure {end['failure']}, not {failure}")
        expect(end["detail"] or status == "finished", f"it ended as {status} with no cause")
        if status == "rejected":
            expect(len(self.events) == 1, "a rejection came with more than its end event")
            told = self.read("stderr.txt")
            expect(told == f"agentrun: {end['detail']}\n", f"a rejection's stderr is {told!r}")
        return self

    @cached_property
    def events(self) -> list[Event]:
        lines = self.wait().read("stdout.jsonl").splitlines()
        try:
            events = list(map(json.loads, lines))
        except ValueError as error:
            raise Failed(f"stdout has a line that is not JSON: {error}") from None
        _check_order(events)
        return events

    @property
    def end(self) -> Event:
        return self.events[-1]

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["type"] == kind]

    def _last_words(self) -> str:
        last = "".join(self.read("stdout.jsonl").splitlines()[-1:])
        try:
            return "{status}, {detail!r}".format_map(json.loads(last))
        except (ValueError, KeyError, TypeError):
            return (self.read("stderr.txt").strip() or last or "it printed nothing")[-300:]


def _check_order(events: list[Event]) -> None:
    for event in events:
        heads = isinstance(event, dict) and list(event)[:3] == ["schema", "type", "time"]
        expect(heads and event["schema"] == 1, "an event does not start with schema 1, type, time")
    kinds = [event["type"] for event in events]
    expect(kinds[-1:] == ["end"] and kinds.count("end") == 1, "there is not exactly one end, last")
    expect(len(kinds) == 1 or kinds[0] == "start", "start is not the first event")
    for opening, closing in (("tool_start", "tool"), ("subagent_start", "subagent_end")):
        opened, closed = ([e["id"] for e in events if e["type"] == k] for k in (opening, closing))
        expect(sorted(opened) == sorted(closed), f"{opening} and {closing} events are not paired")
