"""Conformance checks for a Work provider. They need no test framework.

The provider is loaded by its entry point and run in real detached runners, against a ledger in a
temporary folder. Each check raises AssertionError.
"""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.plugin.provider import Operation, Provider, Request, Turn
from agentrun.testing.conformance import expect
from agentrun.work import Execution, Ledger, registry
from agentrun.work.control import OTHER_OPERATIONS
from agentrun.work.storage.folders import Folder

__all__ = ["Examples", "check_provider"]

_METHODS: dict[Operation, str] = {
    "resume": "resume",
    "approve": "approve",
    **dict.fromkeys(OTHER_OPERATIONS, "perform"),
}


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Example args for each thing that the provider can do.

    A check without its example is skipped. A declared `cancel` or `resume` needs its example.
    """

    succeeds: Sequence[str]
    fails: Sequence[str] | None = None
    #: Stays active until it is cancelled.
    lasts: Sequence[str] | None = None
    #: `prepare` refuses these.
    rejected: Sequence[str] | None = None
    #: Args that leave an Execution resumable, and those with which its resume succeeds.
    resumes: tuple[Sequence[str], Sequence[str]] | None = None
    #: Text in these args, or in their output, that must stay out of the ledger.
    secret: str | None = None


def check_provider(
    name: str, examples: Examples, *, cwd: str | os.PathLike[str] = ".", timeout: float = 120
) -> list[str]:
    """Run the checks and return their names. `timeout` limits each wait, in seconds."""
    provider = registry.load(name)
    with tempfile.TemporaryDirectory() as state, Ledger(state) as ledger:
        suite = _ProviderChecks(name, provider, examples, ledger, os.path.realpath(cwd), timeout)
        checks: list[tuple[Callable[[], None], object]] = [
            (suite.declaration, True),
            (suite.ignorance, True),
            (suite.rejection, examples.rejected),
            (suite.success, examples.succeeds),
            (suite.failure, examples.fails),
            (suite.cancellation, examples.lasts),
            (suite.crash, examples.lasts),
            (suite.resumption, examples.resumes),
            (suite.secrecy, examples.secret),
        ]
        chosen = [check for check, example in checks if example is not None]
        try:
            for check in chosen:
                try:
                    check()
                except (AssertionError, Rejected) as error:
                    raise AssertionError(f"{name}: {check.__name__}: {error}") from error
        finally:
            suite.stop_runners()
    return [check.__name__ for check in chosen]


@dataclass
class _ProviderChecks:
    name: str
    provider: Provider
    examples: Examples
    ledger: Ledger
    cwd: str
    timeout: float

    def __post_init__(self) -> None:
        self.work = self.ledger.create("conformance").id
        declared = registry.capabilities(self.name, self.provider)
        self.supports = {name for name, support in declared.items() if support != "unsupported"}

    def declaration(self) -> None:
        expect(self.provider.summary.strip(), "it has no summary")
        for operation, method in _METHODS.items():
            written = getattr(type(self.provider), method) is not getattr(Provider, method)
            expect(written or operation not in self.supports, f"{operation} needs `{method}`")
        for operation, example in (("cancel", "lasts"), ("resume", "resumes")):
            given = getattr(self.examples, example) is not None
            expect(
                given == (operation in self.supports),
                f"give the example `{example}` if, and only if, it declares {operation}",
            )

    def ignorance(self) -> None:
        """`observe` must report `unknown` for a dispatch that died before it saved anything."""
        with tempfile.TemporaryDirectory() as empty:
            folder = Path(empty)
            turn = Turn(
                work_id=self.work,
                execution_id="e" + "0" * 16,
                number=1,
                folder=folder,
                execution_folder=folder,
                log=folder / "log",
            )
            state = self.provider.observe(turn).state
        expect(state == "unknown", f"`observe` says {state} of a dispatch that never ran")

    def rejection(self) -> None:
        try:
            self.provider.prepare(Request(tuple(self.examples.rejected or ()), self.cwd))
        except Rejected as error:
            expect("\n" not in str(error), "the message has several lines")
        else:
            raise AssertionError("`prepare` accepts the args")

    def success(self) -> None:
        started = self._start(self.examples.succeeds, key="twice")
        ended = self._finish(started, "succeeded")
        native = any(attachment.role == "native" for attachment in ended.attachments)
        expect(native, "it reports no SessionRef and no RunRef")
        again = self._start(self.examples.succeeds, key="twice")
        expect(again == ended, "the same key and args do not give the same Execution")

    def failure(self) -> None:
        self._finish(self._start(self.examples.fails), "failed")

    def cancellation(self) -> None:
        self._cancel(self._lasting())

    def crash(self) -> None:
        execution = self._lasting()
        self._kill_runner(execution)
        seen = self.ledger.observe(execution.id)
        outcome = seen.projection.outcome
        expect(outcome is None, f"with its runner killed, it claims the outcome {outcome}")
        if seen.projection.phase == "active":
            self._cancel(seen)

    def resumption(self) -> None:
        first, second = self.examples.resumes or ((), ())
        paused = self._wait_for_runner(self._start(first))
        expect(paused.projection.resumable, f"it is not resumable: {self._state(paused)}")
        ended = self._finish(self.ledger.resume(paused.id, second, cwd=self.cwd), "succeeded")
        before, after = (
            {ref.native_id for ref in execution.refs if ref.type == "SessionRef"}
            for execution in (paused, ended)
        )
        expect(before and before == after, f"its SessionRefs went from {before} to {after}")

    def secrecy(self) -> None:
        record = json_line([self.ledger.show(self.work), self.ledger.events(self.work)])
        secret = json_line(self.examples.secret)[1:-1]
        expect(secret not in record, "the secret is in the ledger")

    def stop_runners(self) -> None:
        for execution in self.ledger.show(self.work).executions:
            if execution.projection.phase == "active" and "cancel" in self.supports:
                with suppress(Rejected):
                    self.ledger.cancel(execution.id, timeout=self.timeout)
            self._kill_runner(execution)

    def _start(self, args: Sequence[str] | None, key: str | None = None) -> Execution:
        return self.ledger.start(self.work, self.name, args or (), key=key, cwd=self.cwd)

    def _lasting(self) -> Execution:
        execution = self._start(self.examples.lasts)

        def has_native_ref() -> bool:
            seen = self.ledger.observe(execution.id)
            expect(seen.projection.phase == "active", f"it did not last: {self._state(seen)}")
            return any(attachment.role == "native" for attachment in seen.attachments)

        self._until(has_native_ref, "it attached no SessionRef and no RunRef while it ran")
        return execution

    def _cancel(self, execution: Execution) -> None:
        ended = self.ledger.cancel(execution.id, timeout=self.timeout)
        expect(ended.projection.outcome == "cancelled", f"it is {self._state(ended)}")

    def _finish(self, execution: Execution, outcome: str) -> Execution:
        """Wait for `outcome`. If the Execution waits for a decision, give the one that fits."""
        if (
            "approve" in self.supports
            and self._wait_for_runner(execution).projection.phase == "active"
        ):
            (self.ledger.approve if outcome == "succeeded" else self.ledger.reject)(execution.id)
        ended = self.ledger.wait(execution.id, timeout=self.timeout)
        expect(ended.projection.outcome == outcome, f"it is {self._state(ended)}")
        return ended

    def _wait_for_runner(self, execution: Execution) -> Execution:
        self._until(lambda: not self._folder(execution).has_runner(), "its runner did not end")
        return self.ledger.observe(execution.id)

    def _kill_runner(self, execution: Execution) -> None:
        """The PID is safe to use while the lock is held, since the runner is our own child."""
        if execution.latest.runner_pid and self._folder(execution).has_runner():
            with suppress(ProcessLookupError):
                os.kill(execution.latest.runner_pid, signal.SIGKILL)
            self._wait_for_runner(execution)

    def _folder(self, execution: Execution) -> Folder:
        return Folder(self.ledger.state_dir, execution)

    def _until(self, condition: Callable[[], bool], otherwise: str) -> None:
        deadline = time.monotonic() + self.timeout
        while not condition():
            expect(time.monotonic() < deadline, otherwise)
            time.sleep(0.05)

    def _state(self, execution: Execution) -> str:
        log = b"".join(chunk for _, chunk in self.ledger.logs(execution.id))
        tail = log[-2000:].decode(errors="replace")
        state = execution.projection.outcome or execution.projection.phase
        return f"{state} ({execution.latest.detail}); its log ends: {tail}"
