"""Async helpers for non-blocking sockets. The loop watches a socket only during a call."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

_ACCEPT_PAUSE_S = 0.1

Handler = Callable[[socket.socket], Awaitable[None]]


async def serve_clients(
    listener: socket.socket,
    handler: Handler,
    *,
    most: int | None = None,
    warn: Callable[[OSError], None] = lambda error: None,
) -> None:
    """Run `handler` for each client until cancelled, then close the listener and every client.

    While `most` clients are connected, further ones are closed at once.
    """
    clients: dict[asyncio.Task[None], socket.socket] = {}

    async def serve(client: socket.socket) -> None:
        with suppress(OSError, EOFError):  # the client disconnected
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await handler(client)

    try:
        listener.setblocking(False)
        while True:
            await ready(listener)
            try:
                client = listener.accept()[0]
            except (BlockingIOError, ConnectionError):
                continue
            except OSError as error:  # out of descriptors: the client waits in the backlog
                warn(error)
                await asyncio.sleep(_ACCEPT_PAUSE_S)
                continue
            if len(clients) == most:
                client.close()
                continue
            task = asyncio.create_task(serve(client))
            clients[task] = client
            task.add_done_callback(lambda done: clients.pop(done).close())
    finally:
        listener.close()
        for task in clients:
            task.cancel()
        if clients:
            await asyncio.wait(clients)


async def ready(*socks: socket.socket, to_write: bool = False) -> socket.socket:
    """Wait until one of the sockets is readable (or writable), and return it."""
    loop = asyncio.get_running_loop()
    first: asyncio.Future[socket.socket] = loop.create_future()

    def wake(sock: socket.socket) -> None:
        if not first.done():
            first.set_result(sock)

    try:
        for sock in socks:
            (loop.add_writer if to_write else loop.add_reader)(sock.fileno(), wake, sock)
        return await first
    finally:
        for sock in socks:
            (loop.remove_writer if to_write else loop.remove_reader)(sock.fileno())


async def receive(sock: socket.socket, count: int) -> bytes:
    """Read exactly `count` bytes and leave the rest in the socket, or raise `EOFError`."""
    data = b""
    while len(data) < count:
        piece = await asyncio.get_running_loop().sock_recv(sock, count - len(data))
        if not piece:
            raise EOFError
        data += piece
    return data


async def send(sock: socket.socket, data: bytes) -> None:
    await asyncio.get_running_loop().sock_sendall(sock, data)


@contextmanager
def on_error(close: Callable[[], None]) -> Iterator[None]:
    """Call `close` if the block raises or is cancelled."""
    try:
        yield
    except BaseException:
        close()
        raise
