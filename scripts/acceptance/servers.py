"""The suite's servers, all on loopback. They record the requests that a run sends."""

import http.client
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol
from urllib.parse import urlsplit

Answer = tuple[int, str, bytes]
_PER_HOP = ("host", "connection", "content-length", "accept-encoding")


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


class Server(Protocol):
    port: int

    def answer(self, request: Request) -> Answer: ...


@dataclass
class Site:
    """Answers any request, including proxy requests, so it can stand in for the internet."""

    port: int = 0
    targets: list[str] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/"

    def answer(self, request: Request) -> Answer:
        self.targets.append(request.target)
        return 200, "text/plain", b"hello"


@dataclass
class Provider:
    """A stand-in model service: accepts one key, records each request, and forwards it."""

    key: str
    #: The path of the service's base URL.
    prefix: str
    #: The base URL and key of a scripted model. With none, every key is refused.
    model: tuple[str, str] | None
    port: int = 0
    requests: list[Request] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.prefix}"

    def saw(self, word: str) -> bool:
        return any(word.encode() in request.body for request in self.requests)

    def answer(self, request: Request) -> Answer:
        self.requests.append(request)
        if not (self.model and any(self.key in value for value in request.headers.values())):
            error = {"type": "authentication_error", "code": 401, "message": "unknown key"}
            return 401, "application/json", json.dumps({"type": "error", "error": error}).encode()
        base, key = urlsplit(self.model[0]), self.model[1]
        headers = {
            name: value.replace(self.key, key)
            for name, value in request.headers.items()
            if name not in _PER_HOP
        }
        target = base.path + request.target.removeprefix(self.prefix)
        connection = http.client.HTTPConnection(base.netloc, timeout=120)
        try:
            connection.request(request.method, target, request.body, headers)
            response = connection.getresponse()
            return response.status, response.getheader("content-type", ""), response.read()
        finally:
            connection.close()


@contextmanager
def serving(server: Server) -> Iterator[None]:
    """Serve on a free port, and store the port in `server`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            with suppress(OSError, http.client.HTTPException):  # a run that ends hangs up
                headers = {name.lower(): value for name, value in self.headers.items()}
                sent = self.rfile.read(int(headers.get("content-length", 0)))
                status, kind, body = server.answer(Request(self.command, self.path, headers, sent))
                self.send_response(status)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_: object) -> None:
            """Turn request logging off."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        server.port = listener.server_address[1]
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown()
