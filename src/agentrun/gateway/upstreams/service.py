"""The upstream for a real model service. It adds all that must stay outside the sandbox.

That is the user's headers, a command's key, and whatever a service plugin's `Backend` adds.
"""

import posixpath
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from typing import TypeVar
from urllib.parse import unquote, urlencode

from agentrun.errors import Rejected
from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.http.scrub import Scrubber
from agentrun.gateway.request_filter import KEY_HEADERS
from agentrun.gateway.spec import GatewaySpec
from agentrun.gateway.upstreams.base import UpstreamRequest, UpstreamResponse, read_error_body
from agentrun.gateway.upstreams.key_command import CommandKey
from agentrun.gateway.upstreams.remote import RemoteUpstream
from agentrun.network.threads import in_daemon_thread
from agentrun.plugin import Key
from agentrun.plugin.backend import Call, Decoder, Reply

_T = TypeVar("_T")


class ServiceUpstream:
    """`send` also raises `Rejected`, if no credential can be had."""

    def __init__(self, spec: GatewaySpec) -> None:
        self._spec = spec
        self._remotes: dict[str, RemoteUpstream] = {}
        self._command = spec.key_command and CommandKey(spec.key_command, spec.service)
        self._backend_lock = threading.Lock()

    @asynccontextmanager
    async def send(self, request: UpstreamRequest) -> AsyncIterator[UpstreamResponse]:
        key = await self._key(request)
        for is_last in (False, True):
            call = await self._prepare(request, key)
            if isinstance(call, Reply):
                headers = {"content-type": "application/json"}
                yield UpstreamResponse(call.status, headers, _once(call.body))
                return
            secrets = (key or "", *call.secrets)
            self._spec.on_secrets(secrets)
            scrubber = Scrubber(*secrets, *self._spec.secrets)
            async with self._send(call, request.base) as response:
                response = self._decoded(call, response)
                if response.status < 300:
                    body = scrubber.stream(response.body) if scrubber else response.body
                    yield UpstreamResponse(
                        response.status, scrubber.headers(response.headers), body
                    )
                    return
                error = await read_error_body(response.body)
            if not is_last and response.status in (401, 403):
                refused, key = key, await self._command.get(key) if self._command else key
                if key != refused or await self._renew(response.status, error):
                    continue
            added = Scrubber(*self._spec.headers.values())
            error = added.error(scrubber.error(error))
            yield UpstreamResponse(
                response.status, scrubber.headers(response.headers), _once(error)
            )
            return

    def close(self) -> None:
        for remote in self._remotes.values():
            remote.close()

    async def _key(self, request: UpstreamRequest) -> str | None:
        """The key, unless the request already has it in the right header."""
        if self._command:
            return await self._command.get()
        if self._spec.backend or request.api:
            return (await self._spec.credential()).secret
        return None

    async def _prepare(self, request: UpstreamRequest, key: str | None) -> Call | Reply:
        spec = self._spec
        headers = {
            name: value
            for name, value in request.headers.items()
            if name not in KEY_HEADERS or (value and key is None)
        }
        if key and not spec.backend:
            # Nothing says which of the service's headers a command's key is meant for.
            keys = (request.api or spec.service).keys[: None if self._command else 1] or (Key(""),)
            headers |= {each.header.lower(): each.prefix + key for each in keys}
        pairs = request.query.split("&")
        pairs = [pair for pair in pairs if unquote(pair.partition("=")[0]) not in spec.query]
        query = "&".join(filter(None, [*pairs, urlencode(spec.query)]))
        call = Call(request.method, request.path, query, headers | dict(spec.headers), request.body)
        if not (backend := spec.backend):
            return call
        return await self._in_thread(lambda: backend.prepare(call, key or None))

    def _send(self, call: Call, base: str) -> AbstractAsyncContextManager[UpstreamResponse]:
        address = parse_base_url(call.base_url or self._spec.base_url)
        server = f"{'https' if address.tls else 'http'}://{address.authority}"
        if server not in self._remotes:
            self._remotes[server] = RemoteUpstream(server, self._spec.environ)
        if base != ".":
            address = address._replace(
                path=posixpath.normpath(f"{address.path}/{base}").rstrip("/")
            )
        path = address.target(call.path, "")
        request = UpstreamRequest(call.method, path, call.query, call.headers, call.body)
        return self._remotes[server].send(request)

    def _decoded(self, call: Call, response: UpstreamResponse) -> UpstreamResponse:
        backend = self._spec.backend
        if not (decoder := backend and backend.decoder(call, response.status, response.headers)):
            return response
        headers = {**response.headers, "content-type": decoder.content_type}
        return replace(response, headers=headers, body=_decode(response.body, decoder))

    async def _renew(self, status: int, body: bytes) -> bool:
        backend = self._spec.backend
        return bool(backend and await self._in_thread(lambda: backend.renew(status, body)))

    async def _in_thread(self, function: Callable[[], _T]) -> _T:
        def work() -> _T:
            try:
                return function()
            except (Rejected, OSError):
                raise
            except (Exception, SystemExit) as error:
                cause = f"the plugin of {self._spec.service.name} raised {error!r}"
                raise RuntimeError(cause) from None

        return await in_daemon_thread(work, "agentrun-backend", self._backend_lock)


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body


async def _decode(body: AsyncIterator[bytes], decoder: Decoder) -> AsyncIterator[bytes]:
    async for chunk in body:
        yield _converted(decoder.feed, chunk)
    yield _converted(decoder.close)


def _converted(convert: Callable[..., bytes], *data: bytes) -> bytes:
    try:
        return convert(*data)
    except ValueError as error:
        raise ConnectionError(f"the answer is damaged: {error}") from None
