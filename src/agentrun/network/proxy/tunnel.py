"""Copies bytes between pairs of sockets. Buffer memory does not grow with the number of tunnels.

Each direction ends by itself, so a half-close passes through. No tunnel has a buffer of its own:
on Linux the bytes go through a pipe that is borrowed for one piece at a time, and otherwise they
stay in the source's socket until the sink has taken them.
"""

import asyncio
import fcntl
import os
import socket
import sys
from contextlib import suppress

from agentrun.network.sockets import ready

_PIECE_BYTES = 1024 * 1024
_MAX_PIPES = 4  # their size counts against an allowance that all the user's programs share

Pipe = tuple[int, int]


class Tunnels:
    """The pipes and the buffer that the tunnels of one event loop share."""

    def __init__(self, half_closed_s: float, max_pipes: int = _MAX_PIPES) -> None:
        self.half_closed_s = half_closed_s
        self._unopened = max_pipes
        self._idle: list[Pipe] = []
        self._buffer: memoryview | None = None

    async def join(
        self, client: socket.socket, server: socket.socket, *, download_only: bool = False
    ) -> None:
        """Copy until both directions have ended, or one has and the other stays silent.

        With `download_only`, what the client sends is dropped. The caller closes the sockets.
        """
        active = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            flows = (
                group.create_task(self._pump(client, server, active, drop=download_only)),
                group.create_task(self._pump(server, client, active)),
            )
            await asyncio.wait(flows, return_when=asyncio.FIRST_COMPLETED)
            # A peer that is gone looks like one that half-closed, and must not keep its slot.
            active.set()
            while active.is_set() and not all(flow.done() for flow in flows):
                active.clear()
                await asyncio.wait(flows, timeout=self.half_closed_s)
            for flow in flows:
                flow.cancel()

    def close(self) -> None:
        """Close the pipes that are not in use."""
        while self._idle:
            self._discard(self._idle.pop())

    async def _pump(
        self,
        source: socket.socket,
        sink: socket.socket,
        active: asyncio.Event,
        drop: bool = False,
    ) -> None:
        with suppress(OSError):  # a reset is passed on as a close, so no data in transit is lost
            moved = 1
            while moved:
                await ready(source)  # also gives the loop's other work its turn
                active.set()
                with suppress(BlockingIOError):
                    moved = len(source.recv(4096)) if drop else await self._move(source, sink)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    async def _move(self, source: socket.socket, sink: socket.socket) -> int:
        pipe = self._idle.pop() if self._idle else self._open_pipe()
        if sys.platform != "linux" or pipe is None:
            return await self._copy(source, sink)
        flags = os.SPLICE_F_NONBLOCK
        try:
            left = moved = os.splice(source.fileno(), pipe[1], _PIECE_BYTES, flags=flags)
            while left:
                try:
                    left -= os.splice(pipe[0], sink.fileno(), left, flags=flags)
                except BlockingIOError:
                    await ready(sink, to_write=True)
        except BaseException:
            self._discard(pipe)  # it may contain bytes that no other tunnel must get
            raise
        self._idle.append(pipe)
        return moved

    async def _copy(self, source: socket.socket, sink: socket.socket) -> int:
        await ready(sink, to_write=True)
        if self._buffer is None:
            self._buffer = memoryview(bytearray(_PIECE_BYTES))
        if not (waiting := source.recv_into(self._buffer, 0, socket.MSG_PEEK)):
            return 0
        left = sent = sink.send(self._buffer[:waiting])
        while left:
            if not (taken := source.recv_into(self._buffer, left)):
                return 0
            left -= taken
        return sent

    def _open_pipe(self) -> Pipe | None:
        if sys.platform != "linux" or not self._unopened:
            return None
        try:
            pipe = os.pipe()
        except OSError:
            return None
        self._unopened -= 1
        try:
            fcntl.fcntl(pipe[1], fcntl.F_SETPIPE_SZ, _PIECE_BYTES)
        except OSError:  # a small pipe is slower than a copy
            self._discard(pipe)
            self._unopened = 0
            return None
        return pipe

    def _discard(self, pipe: Pipe) -> None:
        os.close(pipe[0])
        os.close(pipe[1])
        self._unopened += 1
