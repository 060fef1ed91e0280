"""A gateway in a thread, a plain client for it, and a server with canned responses."""

import asyncio
import http.client
import http.server
import json
import socket
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from agentrun.events import ModelCall, Notice
from agentrun.gateway.scripted.script import parse_script
from agentrun.gateway.server import Gateway
from agentrun.gateway.spec import Credential, GatewaySpec, inside_url
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI

KEY = "sk-real-0123456789/abcdefghijklmn"
PLACEHOLDER = "placeholder-of-this-run"
DEADLINE_S = 60

SERVICES = {"messages": ANTHROPIC, "responses": OPENAI, "chat": COMPATIBLE, "gemini": GOOGLE}
SHELL = {"type": "object", "properties": {"command": {"type": "string"}}}


def call_for(protocol, *, model="m", stream=True, tools=True):
    """The path and body of a first call."""
    said = [{"role": "user", "content": "Go."}]
    shell = {"name": "bash", "parameters": SHELL}
    body = {"model": model, "stream": stream}
    match protocol:
        case "messages":
            path, tool = "/v1/messages", {"name": "bash", "input_schema": SHELL}
            body["messages"] = said
        case "responses":
            path, tool = "/v1/responses", {"type": "function", **shell}
            body["input"] = said
        case "chat":
            path, tool = "/v1/chat/completions", {"type": "function", "function": shell}
            body["messages"] = said
        case "gemini":
            action = "streamGenerateContent?alt=sse" if stream else "generateContent"
            path, tool = f"/v1beta/models/{model}:{action}", {"functionDeclarations": [shell]}
            body = {"contents": [{"role": "user", "parts": [{"text": "Go."}]}]}
    return path, {**body, "tools": [tool]} if tools else body


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.002)


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes
    #: The body was not cut short.
    whole: bool


def read_answer(response):
    headers = {name.lower(): value for name, value in response.getheaders()}
    try:
        return Answer(response.status, headers, response.read(), True)
    except http.client.IncompleteRead as cut:
        return Answer(response.status, headers, cut.partial, False)


class Running:
    """A running gateway. `upstream` is a server with a `url`, a script, or its steps."""

    def __init__(self, upstream, protocol="messages", **fields):
        service = SERVICES[protocol]

        async def credential():
            return Credential(service.keys[0].header, service.keys[0].prefix, KEY)

        scripted = not hasattr(upstream, "url")
        if isinstance(upstream, list | tuple | dict):
            upstream = parse_script(upstream)
        prefix = "/v1" if service.base_url.endswith("/v1") else ""
        spec = GatewaySpec(
            service=service,
            base_url=service.base_url if scripted else upstream.url + prefix,
            script=upstream if scripted else None,
            placeholder=PLACEHOLDER,
            credential=credential,
            environ={"SSL_CERT_FILE": getattr(upstream, "ca_file", "")},
            retry_pause_s=0.001,
            retry_for_s=DEADLINE_S,
            hold_s=0.01,
        )
        self.protocol, self.events, self.stops = protocol, [], []
        self.gateway = Gateway(
            replace(spec, **fields), self.events.append, lambda: self.stops.append(True)
        )
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = listener.getsockname()[1]
        self.url = inside_url(service, self.port)
        self._clients = ExitStack()
        self._unhandled = []
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: self._unhandled.append(context))
        self._task = self._loop.create_task(self.gateway.serve(listener))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._unhandled += asyncio.all_tasks(self._loop)
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def close(self):
        """Stop the gateway as a supervisor does, and return its report."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join(DEADLINE_S)
        self._clients.close()
        assert not self._thread.is_alive()
        assert not self._unhandled
        return self.gateway.report()

    def connect(self):
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_S)
        self._clients.callback(client.close)
        client.connect()
        return client

    def begin(self, path=None, body=None, *, headers=None, method="POST", client=None, **call):
        """Send a call, and return the connection on which its answer will come."""
        usual_path, usual_body = call_for(self.protocol, **call)
        body = usual_body if body is None and method == "POST" else body
        client = client or self.connect()
        client.request(
            method,
            path or usual_path,
            json.dumps(body).encode() if isinstance(body, dict) else body,
            {"authorization": f"Bearer {PLACEHOLDER}", **(headers or {})},
        )
        return client

    def ask(self, *args, client=None, **kwargs):
        """Send a call, read its answer, and wait until the gateway has recorded it."""
        before = self.gateway.in_flight
        connection = self.begin(*args, client=client, **kwargs)
        answer = read_answer(connection.getresponse())
        wait_until(lambda: self.gateway.in_flight <= before)
        if client is None:
            connection.close()
        return answer

    @property
    def calls(self):
        return [event for event in self.events if isinstance(event, ModelCall)]

    @property
    def warnings(self):
        return [event.message for event in self.events if isinstance(event, Notice)]


def reply(status, body=b"", headers=None):
    """The bytes of a whole HTTP answer."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head(status, {"content-length": len(body), **(headers or {})}) + body


def head(status, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode()


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def sse(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


STREAM = head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
OPENING = {
    "type": "message_start",
    "message": {"model": "m", "usage": {"input_tokens": 70, "output_tokens": 1}},
}
CLOSING = ({"type": "message_delta", "usage": {"output_tokens": 9}}, {"type": "message_stop"})
MESSAGE = {"type": "message", "model": "m", "usage": {"input_tokens": 70, "output_tokens": 9}}
HANG_UP = object()
AWAIT_HANG_UP = object()


class Canned:
    """A server that sends these answers in order, and then repeats the last one.

    An answer is bytes, or a sequence of bytes, events to wait for, `HANG_UP` and `AWAIT_HANG_UP`.
    """

    def __init__(self, *answers):
        self.requests = requests = []
        self.hung_up = hung_up = threading.Event()

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                requests.append((self.path, self.headers, body))
                answer = answers[min(len(requests), len(answers)) - 1]
                for part in [answer] if isinstance(answer, bytes) else answer:
                    if isinstance(part, bytes):
                        self.wfile.write(part)
                    elif isinstance(part, threading.Event):
                        part.wait(DEADLINE_S)
                    else:
                        self.close_connection = True
                        if part is AWAIT_HANG_UP:
                            with suppress(OSError):
                                self.rfile.read()
                            hung_up.set()

            def handle(self):
                with suppress(OSError):
                    super().handle()

            do_GET = do_POST

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
