"""Carries bytes both ways between two sockets, with flat memory.

Each direction ends by itself, so a half-close passes through. An idle tunnel holds no buffer. On
Linux the bytes stay in the kernel, going through a pipe that is borrowed for one piece at a time.
"""

import asyncio
import os
import socket
import sys
from contextlib import suppress

_PIPE_BYTES = 1024 * 1024
_COPY_BYTES = 256 * 1024
_MAX_PIPES = 4  # their size counts against an allowance that all the user's programs share

Pipe = tuple[int, int]


class Tunnels:
    """The pipes and the buffer that the tunnels of one event loop share."""

    def __init__(self, max_pipes: int = _MAX_PIPES) -> None:
        self._unopened = max_pipes
        self._idle: list[Pipe] = []
        self._buffer: memoryview | None = None

    async def join(self, one: socket.socket, other: socket.socket) -> None:
        """Returns when both directions have ended. The caller closes the sockets."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._carry(one, other))
            group.create_task(self._carry(other, one))

    def release(self) -> None:
        """Closes the pipes that are not in use."""
        while self._idle:
            self._discard(self._idle.pop())

    async def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):  # a reset ends this direction as a close does
            moved = 1
            while moved:
                await ready(source)  # also gives the loop's other work its turn
                with suppress(BlockingIOError):
                    moved = await self._move(source, sink)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    async def _move(self, source: socket.socket, sink: socket.socket) -> int:
        pipe = self._idle.pop() if self._idle else self._open_pipe()
        if pipe is None:
            return await self._copy(source, sink)
        try:
            moved = await _splice(source, pipe, sink)
        except BaseException:
            self._discard(pipe)  # it may hold bytes that no other tunnel must get
            raise
        self._idle.append(pipe)
        return moved

    async def _copy(self, source: socket.socket, sink: socket.socket) -> int:
        if self._buffer is None:
            self._buffer = memoryview(bytearray(_COPY_BYTES))
        piece = self._buffer[: source.recv_into(self._buffer)]
        sent = 0
        with suppress(BlockingIOError):
            sent = sink.send(piece)
        if sent < len(piece):  # copied, because other tunnels use the buffer while we wait
            await asyncio.get_running_loop().sock_sendall(sink, bytes(piece[sent:]))
        return len(piece)

    def _open_pipe(self) -> Pipe | None:
        if sys.platform != "linux" or not self._unopened:
            return None
        import fcntl

        try:
            pipe = os.pipe()
        except OSError:
            return None
        self._unopened -= 1
        try:
            fcntl.fcntl(pipe[1], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        except OSError:  # a small pipe is slower than a copy
            self._discard(pipe)
            self._unopened = 0
            return None
        return pipe

    def _discard(self, pipe: Pipe) -> None:
        os.close(pipe[0])
        os.close(pipe[1])
        self._unopened += 1


async def _splice(source: socket.socket, pipe: Pipe, sink: socket.socket) -> int:
    if sys.platform != "linux":
        raise NotImplementedError
    left = moved = os.splice(source.fileno(), pipe[1], _PIPE_BYTES, flags=os.SPLICE_F_NONBLOCK)
    while left:
        try:
            left -= os.splice(pipe[0], sink.fileno(), left, flags=os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            await ready(sink, to_write=True)
    return moved


async def ready(sock: socket.socket, *, to_write: bool = False) -> None:
    """Waits until the socket can be read, or written."""
    loop = asyncio.get_running_loop()
    event = asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(sock.fileno(), event.set)
    try:
        await event.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(sock.fileno())
