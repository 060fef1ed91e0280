"""Runs a plain command in the sandbox, with the caller's own descriptors as its stdio."""

import selectors
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Literal, NamedTuple

from agentrun.cancel import Flag
from agentrun.errors import Rejected, as_rejection
from agentrun.request import Request
from agentrun.runner.enclosure import Enclosure, Surroundings
from agentrun.runner.layout import Needs
from agentrun.runner.services import Services
from agentrun.runner.stopping import TICK_S, Stopper

if TYPE_CHECKING:
    from agentrun.events import Event

Emit = Callable[["Event"], None]


class Executed(NamedTuple):
    #: The command's own; 128 + N if signal N ended it.
    exit_code: int
    status: Literal["finished", "failed", "timeout", "interrupted"]


class Command:
    """One command, checked and ready. It must be performed by the thread that stays with it."""

    @as_rejection()
    def __init__(
        self, argv: Sequence[str], request: Request, environ: Mapping[str, str], cleanup: ExitStack
    ) -> None:
        if not argv or not argv[0] or any("\0" in word for word in argv):
            raise Rejected("there is no command to run; give one, as in `agentrun exec -- make`")
        self._cleanup = cleanup
        self.argv = tuple(argv)
        self.around = Surroundings(request, environ)
        self.enclosure = Enclosure(self.around, cleanup, Needs(program=self.around.find(argv[0])))
        self.env = self.enclosure.env

    def perform(self, stdio: Sequence[int], emit: Emit, cancel: Flag) -> Executed:
        """`emit` is called from another thread too."""
        _warn(emit, self.enclosure.warnings)
        process = self.enclosure.start(self.argv, self.env, stdio)
        stopper = Stopper(process, cancel, self.around.request.timeout)
        services = Services(process.listeners, self.enclosure.network, self.around.outer, emit)
        self._cleanup.callback(services.close)
        self.enclosure.scratch.sweep()
        with selectors.DefaultSelector() as selector:
            for source in (process.line, *services.doors):
                selector.register(source, selectors.EVENT_READ)
            while True:
                ready = [key.fileobj for key, _ in selector.select(TICK_S)]
                stopper.check()
                if process.line in ready:
                    if process.ended():
                        break
                elif ready:  # most commands never connect, and so never pay for the proxy
                    for door in services.doors:
                        selector.unregister(door)
                    services.start()
        code = process.finish()
        services.close()
        _warn(emit, self.enclosure.disarm())
        if services.error:
            _warn(emit, [f"the proxy broke: {services.error!r}"])
        if stopper.interrupted or stopper.timed_out:
            return Executed(code, "interrupted" if stopper.interrupted else "timeout")
        return Executed(code, "failed" if code else "finished")


def _warn(emit: Emit, messages: Sequence[str]) -> None:
    for message in messages:
        from agentrun.events import Notice  # most commands have no event

        emit(Notice(message=message))
