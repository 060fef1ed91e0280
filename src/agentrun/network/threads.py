"""Runs a blocking call from an event loop, so that one that hangs cannot delay the exit."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

_T = TypeVar("_T")


async def in_daemon_thread(
    function: Callable[[], _T], name: str, lock: AbstractContextManager[object] | None = None
) -> _T:
    """Like `asyncio.to_thread`, whose threads are waited for when the loop closes.

    The call is made with `lock` held. It is skipped if the caller is cancelled before then.
    """
    future: Future[_T] = Future()

    def work() -> None:
        with lock or nullcontext():
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except Exception as error:
                    future.set_exception(error)

    threading.Thread(target=work, name=name, daemon=True).start()
    return await asyncio.wrap_future(future)
