"""Publishes events to the installed observers. With none installed, nothing more is imported."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias

from agentrun.install import discovery

if TYPE_CHECKING:
    from agentrun.events import Event

Publish: TypeAlias = Callable[["Event"], None]

#: The fields of the current `Origin`. None outside any `observing` block.
_origin: ContextVar[dict[str, str] | None] = ContextVar("origin", default=None)


@contextmanager
def observing(**ids: str) -> Iterator[Publish]:
    """Yield a function that publishes a redacted event. It never blocks, and is thread-safe.

    `ids` are fields of `Origin`, added to those of the enclosing blocks. The outermost block waits
    briefly for the observers when it ends, and prints a warning for each that has failed.
    """
    if not (entries := discovery.entries(discovery.OBSERVERS)):
        yield lambda event: None
        return
    from agentrun.loading.dispatcher import shared_dispatcher

    dispatcher, outer = shared_dispatcher(tuple(entries)), _origin.get()
    ids = (outer or {}) | ids
    token = _origin.set(ids)
    try:
        yield lambda event: dispatcher.publish(event, ids)
    finally:
        _origin.reset(token)
        if outer is None:
            dispatcher.flush()


def publish(event: "Event", **ids: str) -> None:
    """Publish one redacted event, as part of the enclosing `observing` blocks."""
    with observing(**ids) as send:
        send(event)


def new_run_id() -> str:
    return os.urandom(8).hex()
