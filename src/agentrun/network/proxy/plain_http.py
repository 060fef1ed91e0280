"""Relays one request that names its target by a full URL, as clients send plain HTTP to a proxy.

A connection carries one request, so no permission is carried over to another, and the Host header
is written from the target that was checked. Nothing after the request is forwarded.
"""

import asyncio
import re
import socket
from contextlib import suppress
from dataclasses import dataclass

import h11

from agentrun.network.client.parent_proxy import ParentProxy
from agentrun.network.hosts import authority, split_authority
from agentrun.network.http import MAX_HEAD_BYTES, Connection, end_to_end, tokens
from agentrun.network.proxy.egress import Egress
from agentrun.network.proxy.tunnel import Tunnels
from agentrun.network.sockets import on_error

_URL = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)([^#]*)(?:#.*)?", re.IGNORECASE)
_CLOSE = (b"Connection", b"close")
_BODY_HEADERS = (b"content-encoding", b"content-length", b"content-type", b"transfer-encoding")


async def relay(client: Connection, request: h11.Request, egress: Egress, tunnels: Tunnels) -> None:
    """Relay the request. Raises `ValueError` for a bad URL, and what `Egress.open` raises."""
    # In two steps, so that the parser's buffers are freed during a long download.
    if source := await _begin(client, request, egress, tunnels.half_closed_s):
        with source, (await client.detach())[0] as sink:
            await tunnels.join(sink, source, download_only=True)
    else:
        await client.linger()


async def _begin(
    client: Connection, request: h11.Request, egress: Egress, half_closed_s: float
) -> socket.socket | None:
    """Relay the exchange. Return the server's socket if the body can be copied unparsed."""
    if not (url := _URL.fullmatch(request.target.decode())):
        raise ValueError("this is a proxy; send CONNECT, or a request with a full http:// URL")
    tls = url[1].lower() == "https"
    host, given_port = split_authority(url[2])
    port = given_port or (443 if tls else 80)
    name = authority(host, given_port)
    target = url[3] if url[3].startswith("/") else f"/{url[3]}"
    headers = [(b"Host", name.encode()), *end_to_end(request, drop=[b"host"]), _CLOSE]
    route = await egress.open(host, port, plain_http=not tls)
    if route.proxy:
        target = f"http://{name}{target}"
        headers += route.proxy.headers
    async with egress.outbound.deadline(host, port):
        origin = Connection(h11.CLIENT, *await egress.outbound.streams(route.sock, host, tls=tls))
    try:
        await origin.send(h11.Request(method=request.method, target=target, headers=headers))
        if await _Exchange(client, origin, route.proxy, egress).run(half_closed_s):
            return None
        source, first = await origin.detach()
        with on_error(source.close):
            client.writer.write(first)
            await client.writer.drain()
        return source
    finally:
        origin.abort()


@dataclass(frozen=True)
class _Exchange:
    """Relays both bodies at once, since a server may answer early or send 100 Continue."""

    client: Connection
    origin: Connection
    proxy: ParentProxy | None
    egress: Egress

    async def run(self, half_closed_s: float) -> bool:
        """Return True when done, or False if the response body is left to be copied unparsed."""
        upload = asyncio.create_task(self._upload(half_closed_s))
        try:
            return await self._download()
        except (h11.RemoteProtocolError, ConnectionError):
            if upload.done():
                upload.result()  # the client's fault, if it came first
            raise OSError("it gave no valid HTTP answer") from None
        finally:
            upload.cancel()
            await asyncio.gather(upload, return_exceptions=True)

    async def _upload(self, half_closed_s: float) -> None:
        client, origin = self.client, self.origin
        try:
            async for piece in client.body():
                with suppress(OSError):  # the server stopped listening, and its answer may say why
                    await origin.send(h11.Data(data=piece))
            with suppress(OSError, h11.LocalProtocolError):
                await origin.send(h11.EndOfMessage())
            # A silent server must not keep a connection slot after the client has left.
            while await client.reader.read(MAX_HEAD_BYTES):
                pass
            if origin.writer.can_write_eof():
                with suppress(OSError):
                    origin.writer.write_eof()
            await asyncio.sleep(half_closed_s)
            raise TimeoutError(f"no answer in {half_closed_s:g} s")
        except (h11.RemoteProtocolError, OSError):
            origin.abort()
            raise

    async def _download(self) -> bool:
        head = await self._final_head()
        if self.proxy and head.status_code == 407:
            self.egress.warn(str(error := self.proxy.bad_login()))
            raise error
        # Proxies quote a failed request in their error pages, password and all.
        withheld = bool(self.proxy and self.proxy.login and head.status_code >= 400)
        headers = [*end_to_end(head, drop=_BODY_HEADERS if withheld else ()), _CLOSE]
        if withheld:
            headers.append((b"Content-Length", b"0"))
        await self.client.send(
            h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)
        )
        if not withheld:
            if self._can_copy_body(head):
                return False
            async for piece in self.origin.body():
                await self.client.send(h11.Data(data=piece))
        await self.client.send(h11.EndOfMessage())
        return True

    async def _final_head(self) -> h11.Response:
        while isinstance(head := await self.origin.next_event(), h11.InformationalResponse):
            if self.client.state.their_http_version == b"1.1":
                interim = h11.InformationalResponse(
                    status_code=head.status_code, reason=head.reason, headers=end_to_end(head)
                )
                await self.client.send(interim)
        if not isinstance(head, h11.Response):
            raise ConnectionResetError
        return head

    def _can_copy_body(self, head: h11.Response) -> bool:
        """Whether the request is fully sent, and the client accepts the server's framing."""
        writer = self.origin.writer
        if (
            self.origin.state.our_state is h11.SEND_BODY
            or writer.is_closing()
            or writer.get_extra_info("ssl_object")
            or writer.transport.get_write_buffer_size()
        ):
            return False
        if tokens(head, b"transfer-encoding"):
            return self.client.state.their_http_version == b"1.1"
        return any(int(length) > MAX_HEAD_BYTES for length in tokens(head, b"content-length"))
