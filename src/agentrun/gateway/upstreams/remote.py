"""An upstream that calls a model service's server, and reuses its connections."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import h11

from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.http.server import header_list, header_map
from agentrun.gateway.upstreams.base import UpstreamRequest, UpstreamResponse
from agentrun.network.client.outbound import Outbound
from agentrun.network.compression import decoder
from agentrun.network.http import Connection
from agentrun.network.sockets import on_error

_MAX_IDLE = 16
# A router may silently drop an idle connection, and a call sent on it would hang.
_IDLE_S = 50.0


class RemoteUpstream:
    def __init__(self, base_url: str, environ: Mapping[str, str]) -> None:
        self._address = parse_base_url(base_url)
        self._outbound = Outbound(environ)
        self._idle: list[tuple[Connection, float]] = []

    @asynccontextmanager
    async def send(self, request: UpstreamRequest) -> AsyncIterator[UpstreamResponse]:
        connection, head = await self._begin(request)
        try:
            headers = header_map(head)
            body = _decoded(connection, headers.pop("content-encoding", ""))
            yield UpstreamResponse(head.status_code, headers, body)
        finally:
            unexpected, _ = connection.state.trailing_data
            if len(self._idle) < _MAX_IDLE and not unexpected and connection.next_cycle():
                self._idle.append((connection, time.monotonic()))
            else:
                connection.abort()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].abort()

    async def _begin(self, request: UpstreamRequest) -> tuple[Connection, h11.Response]:
        if idle := self._take_idle():
            try:
                return idle, await self._request(idle, request)
            except OSError:
                self.close()  # the server closed it, and the other idle ones are even older
        address = self._address
        streams = await self._outbound.connect(address.host, address.port, tls=address.tls)
        connection = Connection(h11.CLIENT, *streams)
        return connection, await self._request(connection, request)

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection, since = self._idle.pop()
            ended = connection.reader.at_eof() or connection.writer.is_closing()
            if not ended and time.monotonic() - since < _IDLE_S:
                return connection
            connection.abort()
        return None

    async def _request(self, connection: Connection, request: UpstreamRequest) -> h11.Response:
        """Send the request and read the response head. Any failure closes the connection."""
        headers = {"host": self._address.authority, **request.headers}
        # Compression makes a server delay events until a block is full.
        headers["accept-encoding"] = "identity"
        if request.method == "POST":
            headers["content-length"] = str(len(request.body))
        target = self._address.target(request.path, request.query)
        with on_error(connection.abort):
            head = h11.Request(method=request.method, target=target, headers=header_list(headers))
            await connection.send(head, h11.Data(request.body), h11.EndOfMessage())
            with suppress(h11.RemoteProtocolError):
                while not isinstance(event := await connection.next_event(), h11.Response):
                    pass
                return event
            raise ConnectionError("it hung up, or does not speak HTTP")


async def _decoded(connection: Connection, coding: str) -> AsyncIterator[bytes]:
    decode = decoder(coding)
    try:
        async for chunk in _arrived(connection):
            for piece in decode(chunk):
                yield piece
    except h11.RemoteProtocolError:
        raise ConnectionError("the answer broke off") from None


async def _arrived(connection: Connection) -> AsyncIterator[bytes]:
    """The body's chunks. Those that came together are joined, so that they are relayed together."""
    while isinstance(event := await connection.next_event(), h11.Data):
        data, following = bytearray(event.data), None
        with suppress(h11.RemoteProtocolError):  # the next read raises it again
            while isinstance(following := connection.state.next_event(), h11.Data):
                data += following.data
        yield bytes(data)
        if isinstance(following, h11.EndOfMessage):
            return
