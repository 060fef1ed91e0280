"""A run for asyncio: `async with agentrun.start(...) as run`."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self, Unpack

from agentrun.api.jobs import agent_job
from agentrun.api.keywords import Path, RunOptions
from agentrun.events import End, Event
from agentrun.runner.background import Background, Job, pass_on_stderr


class Run:
    """An async context manager for a run. Entering starts the agent, and leaving stops it."""

    def __init__(self, job: Job[End], on_stderr: Callable[[bytes], object]) -> None:
        self._job = job
        self._on_stderr = on_stderr
        self._events: deque[Event] = deque()
        self._wakeup = asyncio.Event()
        self._ended = False
        self._started: Background[End] | None = None

    async def __aenter__(self) -> Self:
        if self._started:
            raise RuntimeError("a run starts once; call agentrun.start again")
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(self._wakeup.set)

        self._started = Background(self._job, wake=wake)
        try:
            await self._until(lambda: bool(self._events))
            if not self._events:
                self._background.result()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        background = self._background
        if background.outbox.closed:
            return
        background.stop()
        cancelled: asyncio.CancelledError | None = None
        while not background.outbox.closed:
            self._wakeup.clear()
            try:
                await self._wakeup.wait()
            except asyncio.CancelledError as error:  # kill it now, but still wait for that
                background.cancel.repeated, cancelled = True, error
        if cancelled:
            raise cancelled

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await self._until(lambda: bool(self._events))
        if not self._events:
            self._background.result()
            raise StopAsyncIteration
        return self._events.popleft()

    def cancel(self) -> None:
        """Interrupt the agent. Its last events are still delivered. A second call kills it."""
        self._background.cancel.set()

    async def result(self) -> End:
        """Wait for the `end` event. Events that were not read yet are kept."""
        await self._until(lambda: False)
        return self._background.result()

    @property
    def _background(self) -> Background[End]:
        if not self._started:
            raise RuntimeError("the run has not started; use `async with agentrun.start(...)`")
        return self._started

    async def _until(self, enough: Callable[[], bool]) -> None:
        """Fetch events until there are enough, or no more."""
        while not (enough() or self._ended):
            items = self._background.outbox.take(0)
            self._ended = items is None
            for item in items or ():
                if isinstance(item, bytes):
                    self._on_stderr(item)
                else:
                    self._events.append(item)
            if items == []:
                self._wakeup.clear()
                await self._wakeup.wait()
            else:
                await asyncio.sleep(0)


def start(
    runtime: str,
    prompt: str | None = None,
    *,
    prompt_file: Path | None = None,
    on_stderr: Callable[[bytes], object] = pass_on_stderr,
    **options: Unpack[RunOptions],
) -> Run:
    """Like `agentrun.run`, for use with `async with`. Iterate over the run to get its events."""
    return Run(agent_job(runtime, prompt, prompt_file, options), on_stderr)
