"""Runs a job on its own thread, so that the caller's code cannot delay its deadlines."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from agentrun._base.cancel import Cancel, Flag
from agentrun.events import Event
from agentrun.runner.output.outbox import Outbox, Output

_T = TypeVar("_T")
Job = Callable[[Output, Cancel], _T]


class Background(Generic[_T]):
    """A running job. The outbox closes when the job has ended and cleaned up."""

    def __init__(
        self, job: Job[_T], also: Flag | None = None, wake: Callable[[], object] | None = None
    ) -> None:
        self.cancel = Cancel(also)
        self.outbox = Outbox(wake)
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(job,), name="agentrun", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ask the job to end, and discard its output."""
        self.cancel.set()
        self.outbox.abandon()

    def result(self) -> _T:
        self._thread.join()
        if self._error:
            raise self._error
        return self._result

    def _run(self, job: Job[_T]) -> None:
        try:
            self._result = job(Output(self.outbox, self.outbox), self.cancel)
        except BaseException as error:
            self._error = error
        finally:
            self.outbox.close()


def run_with_callbacks(
    job: Job[_T],
    on_event: Callable[[Event], object] | None,
    on_stderr: Callable[[bytes], object],
    cancel: Flag | None,
) -> _T:
    """Run the job and pass its output to the callbacks. Waits for its end, even on an error."""
    background = Background(job, cancel)
    try:
        while (items := background.outbox.take()) is not None:
            for item in items:
                if isinstance(item, bytes):
                    on_stderr(item)
                elif on_event:
                    on_event(item)
    except BaseException:
        background.stop()
        try:
            background.outbox.take()
        except KeyboardInterrupt:
            background.cancel.repeated = True
            background.outbox.take()
        raise
    return background.result()


def pass_on_stderr(data: bytes) -> None:
    from agentrun._base.sanitize import printable

    with suppress(OSError, ValueError, AttributeError):  # it may be closed, or None
        text = data.decode(errors="replace")
        sys.stderr.write(printable(text) if sys.stderr.isatty() else text)
