"""Publishes events to the active observers. With none active, nothing more is imported."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias

from agentrun.install import discovery

if TYPE_CHECKING:
    from agentrun.events import Event

Publish: TypeAlias = Callable[["Event"], None]

#: An entry point of this group, `VARIABLE = target`, turns on the observer with that target.
SWITCHES = "agentrun.observer_switches"

#: The fields of the current `Origin`. None outside any `observing` block.
_origin: ContextVar[dict[str, str] | None] = ContextVar("origin", default=None)


@contextmanager
def observing(**ids: str) -> Iterator[Publish]:
    """Yield a function that publishes a redacted event. It never blocks, and is thread-safe.

    `ids` are fields of `Origin`, added to those of the enclosing blocks. Observers are told when a
    batch or a delegation begins. The outermost block waits briefly for the observers when it ends,
    and prints a warning for each that has failed.
    """
    with _observing(ids, begins=True) as send:
        yield send


def publish(event: "Event", **ids: str) -> None:
    """Publish one redacted event, as part of the enclosing `observing` blocks."""
    with _observing(ids, begins=False) as send:
        send(event)


def current_origin() -> dict[str, str]:
    """The `batch`, `task`, `delegation` and `run` that the enclosing `observing` blocks name."""
    return {name: id for name, id in (_origin.get() or {}).items() if name != "invocation"}


def new_run_id() -> str:
    return os.urandom(8).hex()


@contextmanager
def _observing(ids: dict[str, str], *, begins: bool) -> Iterator[Publish]:
    outer, dispatcher = _origin.get(), None
    if entries := _active_observers():
        from agentrun.loading.dispatcher import shared_dispatcher

        dispatcher = shared_dispatcher(entries)
    known = outer or {"invocation": new_run_id()}
    ids = known | ids
    token = _origin.set(ids)
    try:
        is_new = any(ids.get(name) != known.get(name) for name in ("batch", "delegation"))
        if dispatcher and begins and is_new:
            dispatcher.begin(ids)
        yield lambda event: dispatcher.publish(event, ids) if dispatcher else None
    finally:
        _origin.reset(token)
        if dispatcher and outer is None:
            dispatcher.flush(ids)


def _active_observers() -> tuple[discovery.EntryPoint, ...]:
    """The installed observers, except those that have switches of which none is set."""
    switches = discovery.entries(SWITCHES)
    on = {each.target for each in switches if os.environ.get(each.name)}
    off = {each.target for each in switches} - on
    return tuple(each for each in discovery.entries(discovery.OBSERVERS) if each.target not in off)
