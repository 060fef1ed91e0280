"""The scripted model as a real server on loopback, to replace a model service in tests.

    with ModelServer([{"run": "ls"}, {"say": "Done."}], key="sk-test") as server:
        ...  # --base-url server.url
    assert server.served.output_tokens == 60

The path picks the protocol, below any prefix: `server.url` and `server.url + "/v1"` both work.
"""

import asyncio
import json
import socket
import ssl
import tempfile
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import h11

from agentrun._base.usage import Counts
from agentrun.gateway.http.server import header_map, listen, read_body, response_head
from agentrun.gateway.protocols import DIALECTS
from agentrun.gateway.request_filter import keys_in
from agentrun.gateway.scripted.model import ScriptedModel
from agentrun.gateway.scripted.script import Script, parse_script
from agentrun.gateway.upstreams.base import UpstreamRequest, UpstreamResponse
from agentrun.network.http import Connection, Refusal

_MAX_CONNECTIONS = 1024
_MAX_REQUEST_BYTES = 256 << 20


class Received(NamedTuple):
    #: With its query.
    path: str
    #: With names in lower case.
    headers: dict[str, str]
    #: The parsed JSON, or None.
    body: Any


class ModelServer:
    """A model service for tests. Use it in a `with` block.

    With `key`, any other key gets a 401. `compress=True` sends gzip, even if it was not requested.
    `tls` is a server context, or True to create a CA with the `trustme` package; `ca_file` is then
    the value for `SSL_CERT_FILE`.
    """

    url: str
    ca_file: str

    def __init__(
        self,
        steps: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Script = (),
        *,
        key: str | None = None,
        tls: bool | ssl.SSLContext = False,
        compress: bool | Literal["gzip", "deflate", "zstd"] = False,
    ) -> None:
        if not isinstance(steps, Script):
            steps = parse_script(dict(steps) if isinstance(steps, Mapping) else list(steps))
        #: Every request, refused or not, in the order of arrival.
        self.requests: list[Received] = []
        #: How many connections were opened.
        self.connections = 0
        self._models = {dialect: ScriptedModel(steps, dialect) for dialect in DIALECTS.values()}
        self._key = key
        self._tls = tls
        self._coding = "gzip" if compress is True else compress or None
        self._stack = ExitStack()

    @property
    def served(self) -> Counts:
        """The total usage of all responses that were sent completely."""
        return sum((model.served for model in self._models.values()), Counts())

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            context = self._create_tls_context(stack) if self._tls is True else self._tls or None
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=512))
            self.url = f"{'https' if context else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
            loop = asyncio.new_event_loop()
            stack.callback(loop.close)
            serving = listen(listener, self._serve, most=_MAX_CONNECTIONS, tls=context)
            task = loop.create_task(serving)
            thread = threading.Thread(target=_run, args=(loop, task), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(lambda: loop.call_soon_threadsafe(task.cancel))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _create_tls_context(self, stack: ExitStack) -> ssl.SSLContext:
        import trustme

        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
        self.ca_file = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "ca.pem"))
        authority.cert_pem.write_to_path(self.ca_file)
        return context

    async def _serve(self, client: Connection) -> None:
        self.connections += 1
        while isinstance(head := await client.next_event(), h11.Request):
            await self._answer(client, head)
            if not client.next_cycle():
                break

    async def _answer(self, client: Connection, head: h11.Request) -> None:
        dialect = DIALECTS["messages"]
        try:
            data, body = await read_body(client, head, _MAX_REQUEST_BYTES), None
            with suppress(ValueError):
                body = json.loads(data)
            method, target, headers = head.method.decode(), head.target.decode(), header_map(head)
            self.requests.append(Received(target, headers, body))
            path, _, query = target.partition("?")
            tails = (path[index:] for index, letter in enumerate(path) if letter == "/")
            found = ((d, tail) for tail in tails for d in self._models if d.route(method, tail))
            dialect, path = next(found, (dialect, ""))
            if not path:
                raise Refusal(404, "there is no such path")
            if self._key is not None and self._key not in keys_in(headers, query):
                raise Refusal(401, "the key is not valid")
            if method == "POST" and not isinstance(body, dict):
                raise Refusal(400, "the body is not a JSON object")
        except Refusal as refusal:
            error = json.dumps(dialect.error(refusal.status, str(refusal))).encode()
            headers = {"content-type": "application/json", "content-length": str(len(error))}
            start = response_head(refusal.status, headers)
            await client.send(start, h11.Data(error), h11.EndOfMessage())
            return
        async with self._models[dialect].send(
            UpstreamRequest(method, path, query, headers, data)
        ) as answer:
            await self._send(client, answer)

    async def _send(self, client: Connection, answer: UpstreamResponse) -> None:
        coding = {"content-encoding": self._coding} if self._coding else {}
        await client.send(response_head(answer.status, {**answer.headers, **coding}))
        encode, finish = _encoder(self._coding)
        with suppress(ConnectionResetError):  # the script cuts this answer
            async for chunk in answer.body:
                await client.send(h11.Data(encode(chunk)))
            await client.send(h11.Data(finish()), h11.EndOfMessage())


def _run(loop: asyncio.AbstractEventLoop, task: asyncio.Task[None]) -> None:
    with suppress(asyncio.CancelledError):
        loop.run_until_complete(task)
    loop.run_until_complete(loop.shutdown_asyncgens())


def _encoder(coding: str | None) -> tuple[Callable[[bytes], bytes], Callable[[], bytes]]:
    """Return two functions: one compresses and flushes a chunk, the other ends the stream."""
    if coding is None:
        return bytes, bytes
    if coding == "zstd":
        import zstandard

        zstd, block = zstandard.ZstdCompressor().compressobj(), zstandard.COMPRESSOBJ_FLUSH_BLOCK
        return lambda data: zstd.compress(data) + zstd.flush(block), zstd.flush
    stream = zlib.compressobj(wbits=zlib.MAX_WBITS | (16 if coding == "gzip" else 0))
    return lambda data: stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH), stream.flush
