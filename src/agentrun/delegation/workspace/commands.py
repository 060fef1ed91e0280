"""Runs setup commands and checks: in the sandbox, with the run's environment and no model."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Check
from agentrun.delegation.workspace.caches import Cache
from agentrun.events import Event
from agentrun.options.values import Options
from agentrun.redact import Redactor
from agentrun.runner.command import Command
from agentrun.runner.output.command_log import log_line, logging_to
from agentrun.runner.setup.environment import without

#: A log keeps this much of the start of the output, and its end.
HEAD_BYTES = 8 << 20
_MAX_LOG_LINES = 100


class Commands:
    """Runs commands in one checkout. `options` are run options; each log's path has `prefix`."""

    def __init__(
        self,
        options: Options,
        cache: Cache | None,
        prefix: str,
        round: int,
        redactor: Redactor,
        context: DelegationContext,
    ) -> None:
        self._options = options.for_command("exec")
        self._cache = cache
        self._prefix = prefix
        self._round = round
        self._redactor = redactor
        self._context = context

    def set_up(self, lines: Sequence[str], hosts: Sequence[str]) -> list[Check]:
        """Run the setup commands, stopping at the first that fails."""
        options = self._options
        if hosts and options.network != "full":
            options = options.replace(network=None, allow_host=(*options.allow_host, *hosts))
        done: list[Check] = []
        for number, line in enumerate(lines, 1):
            if all(check.passed for check in done) and not self._context.stopping:
                done.append(self._run("setup", number, line, options))
        return done

    def check(self, lines: Sequence[str]) -> list[Check]:
        """Run all checks, even after a failure, so that one repair can fix them all."""
        return [
            self._run("check", number, line, self._options)
            for number, line in enumerate(lines, 1)
            if not self._context.stopping
        ]

    def _run(self, stage: str, number: int, line: str, options: Options) -> Check:
        context, shown, started = self._context, self._redactor.text(line), time.monotonic()
        path = f"{self._prefix}{stage}-{number}.log"
        context.report_progress(stage, shown)
        log_lines: list[str] = []

        def note(event: Event) -> None:
            if (text := log_line(event)) and len(log_lines) < _MAX_LOG_LINES:
                log_lines.append(self._redactor.text(f"{text}\n"))

        with ExitStack() as cleanup:
            log = cleanup.enter_context(logging_to([path], self._redactor, HEAD_BYTES))
            command = Command(["/bin/sh", "-c", line], options, context.environ, cleanup)
            command.env = without(command.env, command.context.private.keys, ())
            if self._cache:
                self._cache.link_into(command.sandbox_setup.scratch.home)
            nothing = cleanup.enter_context(open(os.devnull, "rb")).fileno()
            executed = command.run((nothing, log, log), note, context.cancel)
        with suppress(OSError), open(path, "ab") as file:
            file.write("".join(log_lines).encode(errors="replace"))
        check = Check(
            command=shown,
            exit_code=executed.exit_code,
            log=path,
            timed_out=executed.status == "timeout",
            duration_ms=round((time.monotonic() - started) * 1000),
            round=self._round,
        )
        if not check.passed:
            context.report_progress(stage, f"{shown} {check.ending}", "failed")
        return check


def tail(check: Check, size: int) -> str:
    """The end of a check's output, or nothing if the log is gone."""
    with suppress(OSError), open(check.log, "rb") as log:
        cut = log.seek(max(0, log.seek(0, os.SEEK_END) - size))
        text = log.read().decode(errors="replace").replace("\0", "")
        return (f"…{text}" if cut else text).rstrip()
    return ""
