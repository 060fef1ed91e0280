"""Waiting on bare, non-blocking sockets. Once a call ends, the loop no longer watches them."""

import asyncio
import socket


async def ready(*socks: socket.socket, to_write: bool = False) -> socket.socket:
    """The first of the sockets that can be read, or written."""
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
    """Exactly `count` bytes of a handshake, leaving what follows in the socket. Or `EOFError`."""
    data = b""
    while len(data) < count:
        piece = await asyncio.get_running_loop().sock_recv(sock, count - len(data))
        if not piece:
            raise EOFError
        data += piece
    return data


async def send(sock: socket.socket, data: bytes) -> None:
    await asyncio.get_running_loop().sock_sendall(sock, data)
