"""A provider's server as an upstream, over connections that are kept for the next call."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import h11

from agentrun.gateway.http.address import Address
from agentrun.gateway.http.compression import decoder
from agentrun.gateway.http.server import header_list, header_map
from agentrun.gateway.upstreams.base import UpstreamRequest, UpstreamResponse
from agentrun.network.client.outbound import Outbound
from agentrun.network.http import Connection

_MAX_IDLE = 16
# A router may forget an idle connection without a word, and a call sent on it would hang.
_IDLE_S = 50.0


class RemoteUpstream:
    def __init__(self, address: Address, outbound: Outbound) -> None:
        self._address = address
        self._outbound = outbound
        self._idle: list[tuple[Connection, float]] = []

    @asynccontextmanager
    async def send(self, request: UpstreamRequest) -> AsyncIterator[UpstreamResponse]:
        connection, head = await self._begin(request)
        try:
            headers = header_map(head)
            body = _decoded(connection, headers.pop("content-encoding", ""))
            yield UpstreamResponse(head.status_code, headers, body)
        finally:
            unasked, _ = connection.state.trailing_data
            if len(self._idle) < _MAX_IDLE and not unasked and connection.next_cycle():
                self._idle.append((connection, time.monotonic()))
            else:
                connection.abort()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].abort()

    async def _begin(self, request: UpstreamRequest) -> tuple[Connection, h11.Response]:
        if kept := self._take_idle():
            try:
                return kept, await self._ask(kept, request)
            except OSError:
                self.close()  # the server hung up as we wrote, and the others are older still
        address = self._address
        streams = await self._outbound.connect(address.host, address.port, tls=address.tls)
        connection = Connection(h11.CLIENT, *streams)
        return connection, await self._ask(connection, request)

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection, since = self._idle.pop()
            ended = connection.reader.at_eof() or connection.writer.is_closing()
            if not ended and time.monotonic() - since < _IDLE_S:
                return connection
            connection.abort()
        return None

    async def _ask(self, connection: Connection, request: UpstreamRequest) -> h11.Response:
        """Sends the request and awaits the answer's head. Any failure closes the connection."""
        # Compression makes a server hold back events until a block is full.
        headers = {
            "host": self._address.authority,
            **request.headers,
            "accept-encoding": "identity",
        }
        if request.method == "POST":
            headers["content-length"] = str(len(request.body))
        try:
            head = h11.Request(
                method=request.method,
                target=self._address.target(request.path, request.query),
                headers=header_list(headers),
            )
            await connection.send(head, h11.Data(request.body), h11.EndOfMessage())
            while not isinstance(event := await connection.next_event(), h11.Response):
                pass
        except h11.RemoteProtocolError:
            connection.abort()
            raise ConnectionError("it hung up, or does not speak HTTP") from None
        except BaseException:
            connection.abort()
            raise
        return event


async def _decoded(connection: Connection, coding: str) -> AsyncIterator[bytes]:
    decode = decoder(coding)
    try:
        while isinstance(event := await connection.next_event(), h11.Data):
            for piece in decode(bytes(event.data)):
                yield piece
    except h11.RemoteProtocolError:
        raise ConnectionError("the answer broke off") from None
