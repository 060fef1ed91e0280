"""Relays one HTTP request's body and its answer, between a client and a server."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import h11

from agentrun.network.client.parent_proxy import ParentProxy
from agentrun.network.compression import CodingError
from agentrun.network.http import MAX_HEAD_BYTES, Connection, Refusal, end_to_end, tokens
from agentrun.network.proxy.egress import Egress
from agentrun.network.proxy.swap import Swap
from agentrun.network.proxy.websocket import UPGRADE

CLOSE = (b"Connection", b"close")
_BODY_HEADERS = (b"content-encoding", b"content-length", b"content-type", b"transfer-encoding")


async def next_request(client: Connection, seconds: float) -> h11.Request | None:
    """The head of the client's next request, or None if it has left."""
    try:
        async with asyncio.timeout(seconds):
            request = await client.next_event()
    except TimeoutError:
        raise Refusal(408, f"no request in {seconds:g} s") from None
    if not isinstance(request, h11.Request):
        return None
    if request.method == b"TRACE":  # the answer would quote a secret, or a proxy's password
        raise Refusal(501, "TRACE is not relayed")
    return request


@dataclass(frozen=True)
class Exchange:
    """Relays both bodies at once, since a server may answer early or send 100 Continue."""

    client: Connection
    origin: Connection
    egress: Egress
    swap: Swap
    #: Set when `origin` is the parent proxy.
    proxy: ParentProxy | None = None
    #: Whether the connections may carry another request.
    reusable: bool = False

    async def run(self, half_closed_s: float) -> bool:
        """Return True when done, or False if the response body is left to be copied unparsed."""
        upload = asyncio.create_task(self._upload(half_closed_s))
        try:
            return await self._download()
        except (h11.RemoteProtocolError, ConnectionError):
            if upload.done():
                upload.result()  # the client's fault, if it came first
            raise OSError("it gave no valid HTTP answer") from None
        except CodingError as error:
            self.egress.warn(cause := f"an answer that may contain a secret was withheld: {error}")
            raise Refusal(502, cause) from None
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
            while following := await client.reader.read(MAX_HEAD_BYTES):
                if self.reusable:  # the start of its next request
                    client.state.receive_data(following)
                    return
            if not client.writer.can_write_eof():  # under TLS, it can read nothing more either
                raise ConnectionResetError
            if origin.writer.can_write_eof():
                with suppress(OSError):
                    origin.writer.write_eof()
            await asyncio.sleep(half_closed_s)
            raise TimeoutError(f"no answer in {half_closed_s:g} s")
        except (h11.RemoteProtocolError, OSError):
            origin.abort()
            raise

    async def _download(self) -> bool:
        head, swap = await self._final_head(), self.swap
        if head is None:
            return True
        if self.proxy and head.status_code == 407:
            self.egress.warn(str(error := self.proxy.bad_login()))
            raise error
        # Proxies quote a failed request in their error pages, password and all.
        withheld = bool(self.proxy and self.proxy.login and head.status_code >= 400)
        headers = swap.answer_headers(end_to_end(head, drop=_BODY_HEADERS if withheld else ()))
        if not (self.reusable and _keeps_connection(head)):
            headers.append(CLOSE)
        if withheld:
            headers.append((b"Content-Length", b"0"))
        await self.client.send(
            h11.Response(
                status_code=head.status_code, reason=swap.mask(head.reason), headers=headers
            )
        )
        if not withheld:
            if self._can_copy_body(head):
                return False
            async for chunk in self.origin.body():
                for piece in filter(None, swap.body(chunk)):
                    await self.client.send(h11.Data(data=piece))
            if rest := swap.end_of_body():
                await self.client.send(h11.Data(data=rest))
        await self.client.send(h11.EndOfMessage())
        return True

    async def _final_head(self) -> h11.Response | None:
        """None if the server has switched to the WebSocket protocol."""
        while isinstance(head := await self.origin.next_event(), h11.InformationalResponse):
            switched = head.status_code == 101
            if self.client.state.their_http_version == b"1.1":
                headers = self.swap.answer_headers(end_to_end(head, drop=_BODY_HEADERS))
                interim = h11.InformationalResponse(
                    status_code=head.status_code,
                    reason=self.swap.mask(head.reason),
                    headers=headers + UPGRADE if switched else headers,
                )
                await self.client.send(interim)
            if switched:
                return None
        if not isinstance(head, h11.Response):
            raise ConnectionResetError
        return head

    def _can_copy_body(self, head: h11.Response) -> bool:
        """Whether the request is fully sent, and the client accepts the server's framing."""
        writer = self.origin.writer
        if (
            self.reusable
            or self.swap.reads_body
            or self.origin.state.our_state is h11.SEND_BODY
            or writer.is_closing()
            or writer.get_extra_info("ssl_object")
            or writer.transport.get_write_buffer_size()
        ):
            return False
        if tokens(head, b"transfer-encoding"):
            return self.client.state.their_http_version == b"1.1"
        return any(int(length) > MAX_HEAD_BYTES for length in tokens(head, b"content-length"))


def _keeps_connection(head: h11.Response) -> bool:
    return head.http_version == b"1.1" and b"close" not in tokens(head, b"connection")
