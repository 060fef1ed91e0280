"""Serves a sandbox's listeners, the gateway and the proxy, on a thread of their own.

They are imported on that thread while the command starts. Until then, a connection waits in the
listener's backlog.
"""

import gc
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from agentrun.network.rules import NetworkPolicy
from agentrun.sandbox.process import Listeners

if TYPE_CHECKING:
    from agentrun.events import Event
    from agentrun.gateway.server import Gateway
    from agentrun.gateway.spec import GatewaySpec
    from agentrun.network.proxy.server import Proxy
    from agentrun.network.secrets import Interception
    from agentrun.transcript.recorder import Recorder

_COLLECT_AFTER_OBJECTS = 2000
#: By then the CLI has started, and mostly waits for the model.
_LOAD_PRICES_AFTER_S = 1.0


class Servers:
    def __init__(
        self,
        listeners: Listeners,
        network: NetworkPolicy,
        environ: Mapping[str, str],
        emit: Callable[["Event"], None],
        spec: "GatewaySpec | None" = None,
        *,
        interception: "Interception | None" = None,
        recorder: "Recorder | None" = None,
    ) -> None:
        self._listeners = listeners
        self._network = network
        self._environ = environ
        self._emit = emit
        self._spec = spec
        self._interception = interception
        self._recorder = recorder
        self._thread: threading.Thread | None = None
        self._quit_writer = -1
        self.gateway: Gateway | None = None
        #: Whether the run must end: the gateway asked for it, or a server failed.
        self.must_stop = False
        self.error: Exception | None = None
        if spec is None:
            listeners.gateway.close()

    @property
    def proxy_listeners(self) -> list[socket.socket]:
        """The proxy's listeners. A caller may delay `start` until one of them is readable."""
        return [self._listeners.proxy, *self._listeners.host_ports]

    def start(self) -> None:
        quit_reader, self._quit_writer = os.pipe()
        thread = threading.Thread(
            target=self._main, args=(quit_reader,), name="agentrun-services", daemon=True
        )
        try:
            thread.start()
        except RuntimeError:  # a limit on threads
            os.close(quit_reader)
            os.close(self._quit_writer)
            raise
        self._thread = thread

    def close(self) -> None:
        """Stop serving. No event is emitted afterwards, and the gateway's report is final."""
        if thread := self._thread:
            self._thread = None
            os.close(self._quit_writer)
            thread.join()

    def _main(self, quit_reader: int) -> None:
        try:
            import asyncio

            with _loading_prices(self._spec):
                asyncio.run(self._serve(quit_reader))
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self.error, self.must_stop = error, True
        finally:
            os.close(quit_reader)

    async def _serve(self, quit_reader: int) -> None:
        import asyncio

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._serve_proxy(each)) for each in self.proxy_listeners]
            if self._spec:
                from agentrun.gateway.server import Gateway

                self.gateway = Gateway(self._spec, self._emit, self._request_stop, self._recorder)
                tasks.append(group.create_task(self.gateway.serve(self._listeners.gateway)))
            await _readable(quit_reader)
            for task in tasks:
                task.cancel()

    async def _serve_proxy(self, listener: socket.socket) -> None:
        await _readable(listener.fileno())
        if listener is self._listeners.proxy:
            await self._proxy.serve(listener)
        else:
            await self._proxy.forward(listener, self._listeners.host_port(listener))

    @cached_property
    def _proxy(self) -> "Proxy":
        from agentrun.network.proxy.server import Proxy

        # The command line collects rarely, for a quick start. But a connection that is reset leaves
        # a reference cycle, which with TLS has 256 KiB of buffers.
        gc.set_threshold(min(gc.get_threshold()[0], _COLLECT_AFTER_OBJECTS))
        return Proxy(self._network, self._environ, self._emit, self._interception)

    def _request_stop(self) -> None:
        self.must_stop = True


@contextmanager
def _loading_prices(spec: "GatewaySpec | None") -> Iterator[None]:
    """Load the price table during a run whose end would otherwise wait a quarter second for it.

    The CLIs that use the Messages protocol mostly report the cost themselves.
    """
    with ExitStack() as stack:
        if spec and spec.service.protocol != "messages" and not spec.limits.prices:
            from agentrun.gateway.metering.prices import load_table

            timer = threading.Timer(_LOAD_PRICES_AFTER_S, load_table)
            with suppress(RuntimeError):  # a limit on threads
                timer.start()
                stack.callback(timer.join)
                stack.callback(timer.cancel)
        yield


async def _readable(descriptor: int) -> None:
    import asyncio

    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
