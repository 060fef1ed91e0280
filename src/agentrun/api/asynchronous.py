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
    """Entering starts the agent, or raises `Rejected`. Leaving stops it, and waits for that."""

    def __init__(self, job: Job[End], on_stderr: Callable[[bytes], object]) -> None:
        self._job = job
        self._on_stderr = on_stderr
        self._events: deque[Event] = deque()
        self._news = asyncio.Event()
        self._over = False
        self._started: Background[End] | None = None

    async def __aenter__(self) -> Self:
        if self._started:
            raise RuntimeError("a run starts once; call agentrun.start again")
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop was closed under us
                loop.call_soon_threadsafe(self._news.set)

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
            self._news.clear()
            try:
                await self._news.wait()
            except asyncio.CancelledError as error:  # no more grace, but still no survivor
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
        """Interrupt the agent. Its last events still come; a second call kills it at once."""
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
        while not (enough() or self._over):
            items = self._background.outbox.take(0)
            self._over = items is None
            for item in items or ():
                if isinstance(item, bytes):
                    self._on_stderr(item)
                else:
                    self._events.append(item)
            if items == []:
                self._news.clear()
                await self._news.wait()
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
    """As `agentrun.run`, for `async with`. Iterate over the run for its events."""
    return Run(agent_job(runtime, prompt, prompt_file, options), on_stderr)
