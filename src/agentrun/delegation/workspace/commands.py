"""Runs setup commands and checks: in the sandbox, with the run's environment and no model."""

import os
import shlex
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path

from agentrun._base.disk import on_full_disk
from agentrun._base.sanitize import without_colour
from agentrun.delegation.receipt import Check, Tree
from agentrun.delegation.workspace.folder import AttemptFolder, Site
from agentrun.errors import Rejected
from agentrun.events import Event, now
from agentrun.options.values import Options
from agentrun.runner.command import Command
from agentrun.runner.output.command_log import log_line, logging_to
from agentrun.runner.setup.environment import without

#: A log keeps this much of the start of the output, and its end.
HEAD_BYTES = 8 << 20
_MAX_LOG_LINES = 100
_SKIPPED = "This command did not run, since its result was restored from a setup snapshot.\n"

#: A context manager for the time in which a command runs.
Around = Callable[[], AbstractContextManager[None]]


class Commands:
    """Runs commands in one checkout. `round` is None in the agent's workspace."""

    def __init__(
        self,
        folder: AttemptFolder,
        site: Site,
        round: int | None = None,
        tree: Tree = "result",
    ) -> None:
        self._folder, self._site, self._round, self._tree = folder, site, round, tree
        options = folder.options_in(site.path, site.cache).for_command("exec")
        config = folder.options.mcp_config  # a check runs the agent's code
        if isinstance(config, str) and not folder.options.expose_mcp_headers:
            options = options.replace(deny_read=(*options.deny_read, config))
        self._options = options.replace(timeout=folder.task.check_timeout)

    def set_up(self, around: Around = nullcontext) -> list[Check]:
        """Run the setup commands, stopping at the first that fails."""
        options, task, context = self._options, self._folder.task, self._folder.context
        if (hosts := task.setup_allow_host) and options.network != "full":
            options = options.replace(network=None, allow_host=(*options.allow_host, *hosts))
        variables = (f"{name}={value}" for name, value in context.setup_variables(task).items())
        options = options.replace(env=(*options.env, *variables))
        done: list[Check] = []
        for number, line in enumerate(task.setup, 1):
            if all(check.passed for check in done) and not context.stopping:
                done.append(self._run("setup", number, line, options, around))
        return done

    def skip_setup(self) -> list[Check]:
        """The results to report for the setup commands, when a snapshot has replaced them."""
        done = []
        for number, line in enumerate(self._folder.task.setup, 1):
            path = log_path(self._folder.path, self._round, self._tree, f"setup-{number}.log")
            Path(path).write_text(_SKIPPED)
            shown = self._folder.redactor.text(line)
            done.append(
                Check(command=shown, exit_code=0, log=path, started=now(), setup_reused=True)
            )
        return done

    def check(self, number: int, line: str) -> Check:
        return self._run("check", number, line, self._options)

    def hidden_check(self, number: int, line: str) -> Check:
        """It runs the agent's code, so it gets no place to leave what that code has read."""
        options, shared = self._options, self._folder.options.allow_write
        options = options.replace(
            allow_read=(*options.allow_read, *shared),
            allow_write=tuple(path for path in options.allow_write if path not in shared),
            debug=None,
        )
        return self._run("hidden", number, line, options)

    def _run(
        self, stage: str, number: int, line: str, options: Options, around: Around = nullcontext
    ) -> Check:
        folder, hidden, started = self._folder, stage == "hidden", time.monotonic()
        context, redactor, start_time = folder.context, folder.redactor, now()
        shown = f"hidden check {number}" if hidden else redactor.text(line)
        path = log_path(folder.path, self._round, self._tree, f"{stage}-{number}.log")
        Path(path).write_bytes(os.fsencode(redactor.text(f"$ {line}\n")) if hidden else b"")
        log_lines: list[str] = []

        def report(text: str, outcome: str = "") -> None:
            if self._tree == "result":  # on other trees, a failure is expected
                context.report_progress("check" if hidden else stage, text, outcome)

        def note(event: Event) -> None:
            if (text := log_line(event)) and len(log_lines) < _MAX_LOG_LINES:
                log_lines.append(redactor.text(f"{text}\n"))

        report(shown)
        if start := folder.task.check_dir:  # the whole checkout stays writable
            line = f"cd {shlex.quote(f'./{start}')} || exit; {line}"
        with ExitStack() as cleanup:
            log = cleanup.enter_context(logging_to([path], redactor, HEAD_BYTES))
            command = Command(
                ["/bin/sh", "-c", line],
                options,
                context.environ,
                cleanup,
                offline=hidden,
                mounts=self._site.mounts,
            )
            named = [secret.name for secret in command.context.secrets]
            named += folder.task.setup_env if stage == "setup" else ()
            command.env = without(command.env, {*command.context.private.keys} - {*named}, ())
            if self._site.cache:
                self._site.cache.link_into(command.sandbox_setup.scratch.home)
            nothing = cleanup.enter_context(open(os.devnull, "rb")).fileno()
            cleanup.enter_context(around())
            executed = command.run((nothing, log, log), note, context.cancel, observed=not hidden)
            full = on_full_disk((self._site.path, command.sandbox_setup.scratch.tmp))
            if full and executed.exit_code and not context.stopping:  # it says nothing of the code
                disk = "the state dir" if full == self._site.path else "the temp dir"
                cause = f"`{shown:.200}` failed while the disk of {disk} was full"
                raise Rejected(cause, fix="free some disk space")
        with suppress(OSError), open(path, "ab") as file:
            file.write("".join(log_lines).encode(errors="replace"))
        check = Check(
            command=shown,
            exit_code=executed.exit_code,
            log=path,
            timed_out=executed.status == "timeout",
            started=start_time,
            duration_ms=round((time.monotonic() - started) * 1000),
            round=self._round or 0,
            tree=self._tree,
            hidden=hidden,
            resource_limit=executed.resource_limit,
            setup_reused=self._site.reused,
        )
        if not check.passed:
            report(f"{shown} {check.ending}", "failed")
        return check


def log_path(folder: str, round: int | None, tree: Tree, name: str) -> str:
    parts = ("" if round is None else str(round), "" if tree == "result" else tree, name)
    return os.path.join(folder, ".".join(filter(None, parts)))


def tail(check: Check, size: int) -> str:
    """The end of a check's output, for a prompt or a report. A hidden check shows none."""
    return "" if check.hidden else log_tail(check.log, size)


def log_tail(path: str, size: int) -> str:
    """The end of a log without its colour codes, or nothing if it is gone."""
    with suppress(OSError), open(path, "rb") as log:
        cut = log.seek(max(0, log.seek(0, os.SEEK_END) - size))
        text = without_colour(log.read().decode(errors="replace").replace("\0", ""))
        return (f"…{text}" if cut else text).rstrip()
    return ""
