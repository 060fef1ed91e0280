"""A run on a thread of its own, so that no caller's code can delay its deadlines."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Generic, TypeVar

from agentrun._base.cancel import Cancel, Flag
from agentrun.api.recorded import Ready, RunRequest, make_ready
from agentrun.errors import Rejected
from agentrun.events import End
from agentrun.options.settings import load_settings
from agentrun.runner.inputs.files import prompt_in_file
from agentrun.runner.output.outbox import Outbox, Output

_T = TypeVar("_T")
Job = Callable[[Output, Cancel], _T]


class Background(Generic[_T]):
    """The outbox closes when the job has ended and cleaned up."""

    def __init__(
        self, job: Job[_T], also: Flag | None = None, wake: Callable[[], object] | None = None
    ) -> None:
        self.cancel = Cancel(also)
        self.outbox = Outbox(wake)
        self._error: BaseException | None = None
        self._thread = threading.Thread(
            target=self._main, args=(job,), name="agentrun", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Ask it to end, for a caller that reads no more."""
        self.cancel.set()
        self.outbox.abandon()

    def result(self) -> _T:
        self._thread.join()
        if self._error:
            raise self._error
        return self._result

    def _main(self, job: Job[_T]) -> None:
        try:
            self._result = job(Output(self.outbox, self.outbox), self.cancel)
        except BaseException as error:
            self._error = error
        finally:
            self.outbox.close()


def prepare(
    runtime: str,
    prompt: str | None,
    prompt_file: str | os.PathLike[str] | None,
    options: Mapping[str, object],
    cleanup: ExitStack,
) -> Ready:
    if (prompt is None) == (prompt_file is None):
        raise Rejected("a run takes either a prompt or a prompt_file; give one")
    name, request = load_settings(options).for_agent(runtime, options)
    text = prompt_in_file(os.fspath(prompt_file or "")) if prompt is None else prompt
    return make_ready(RunRequest(runtime, options, name, request, text), cleanup)


def agent_job(
    runtime: str,
    prompt: str | None,
    prompt_file: str | os.PathLike[str] | None,
    options: Mapping[str, object],
) -> Job[End]:
    def job(output: Output, cancel: Cancel) -> End:
        with ExitStack() as cleanup:
            ready = prepare(runtime, prompt, prompt_file, options, cleanup)
            return ready.perform(output, cancel).end

    return job


def pass_on_stderr(data: bytes) -> None:
    from agentrun._base.sanitize import printable

    with suppress(OSError, ValueError, AttributeError):  # it may be closed, or None
        text = data.decode(errors="replace")
        sys.stderr.write(printable(text) if sys.stderr.isatty() else text)
