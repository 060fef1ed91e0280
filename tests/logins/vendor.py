"""Stands in for the vendors' hosts: their token endpoints, and the scripted model behind them.

It is a proxy on loopback that answers every CONNECT itself, with a certificate of its own, so the
CLIs use their real URLs. Refresh tokens are single-use: one that comes twice revokes the login.
A refresh also ends the access token before it.
"""

import base64
import http.client
import json
import os
import ssl
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import trustme

from agentrun.testing.model_server import ModelServer

HOSTS = (
    *("api.anthropic.com", "platform.claude.com"),
    *("api.openai.com", "auth.openai.com", "chatgpt.com"),
)
ACCOUNT = "made-up-account"
LIFE_S = 8 * 3600
_CLAIMS = {"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": "plus"}
_SCOPES = "user:inference user:profile chatgpt.tokens.use.direct"


def jwt(**claims):
    claims["https://api.openai.com/auth"] = _CLAIMS
    parts = (b'{"alg":"none"}', json.dumps(claims).encode(), os.urandom(18))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Account:
    """One login, as its vendor knows it."""

    def __init__(self, anthropic, life_s=LIFE_S):
        self.anthropic = anthropic
        self.refreshes = self.replays = 0
        self.revoked = False
        #: Every token that was ever issued.
        self.tokens = []
        self.issue(life_s)

    def issue(self, life_s):
        self.expires_at = int(time.time() + life_s)
        word = os.urandom(12).hex()
        self.access = f"sk-ant-oat01-{word}" if self.anthropic else jwt(exp=self.expires_at)
        self.refresh = f"made-up-refresh-{os.urandom(12).hex()}"
        self.tokens += [self.access, self.refresh]

    def age(self, life_s):
        self.expires_at = int(time.time() + life_s)
        if not self.anthropic:  # this kind of token holds its own expiry
            self.access = jwt(exp=self.expires_at)
            self.tokens.append(self.access)

    def accepts(self, access):
        return access == self.access and time.time() < self.expires_at and not self.revoked

    def exchange(self, refresh):
        if refresh != self.refresh and refresh in self.tokens:
            self.replays += 1
            self.revoked = True
        if refresh != self.refresh or self.revoked:
            return 400, {"error": "invalid_grant"}
        self.refreshes += 1
        self.issue(LIFE_S)
        tokens = {"access_token": self.access, "refresh_token": self.refresh, "id_token": jwt()}
        return 200, tokens | {"expires_in": LIFE_S, "token_type": "Bearer", "scope": _SCOPES}


class Vendor:
    def __init__(self, folder, account, steps=()):
        self.account = account
        self.model = ModelServer(steps)
        #: Each model call's host and access token, refused or not.
        self.calls = []
        #: How many exchanges were asked for. While `answering` is clear, their answers wait.
        self.exchanges = 0
        self.answering = threading.Event()
        self.answering.set()
        #: A status for the token endpoint to fail with, before it looks at the token.
        self.outage = None
        self.lock = threading.Lock()
        authority, self.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*HOSTS).configure_cert(self.tls)
        self._ca_file = folder / f"ca-{os.urandom(4).hex()}.pem"
        authority.cert_pem.write_to_path(self._ca_file)

    def __enter__(self):
        with open("/proc/net/route") as routes:
            assert len(routes.readlines()) == 1, "this network leads somewhere"
        self._stack = ExitStack()
        self._stack.enter_context(self.model)
        server = self._stack.enter_context(_Server(("127.0.0.1", 0), _Handler))
        server.vendor = self
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._stack.callback(server.shutdown)
        self._stack.callback(self.answering.set)
        #: The variables that lead to it.
        self.env = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(self._ca_file))
        self.env["HTTPS_PROXY"] = f"http://127.0.0.1:{server.server_port}"
        return self

    def __exit__(self, *_):
        self._stack.close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with self.server.vendor.tls.wrap_socket(self.connection.dup(), server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        self._answer(404, {"error": "there is no such path"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        if path.endswith("/oauth/token"):
            self._exchange(json.loads(body) if body[:1] == b"{" else dict(parse_qsl(body.decode())))
        elif b'"thread":{"type":"continue"' in body:  # it keeps none, so all is sent again
            self._answer(400, {"error": {"details": {"error_code": "thread_not_found"}}})
        elif path.endswith(("/messages", "/responses")):
            self._call_model(body)
        else:
            self.do_GET()

    def _exchange(self, form):
        vendor = self.server.vendor
        with vendor.lock:
            vendor.exchanges += 1
            down = vendor.outage and (vendor.outage, {"error": "temporarily_unavailable"})
            answer = down or vendor.account.exchange(form["refresh_token"])
        vendor.answering.wait()
        self._answer(*answer)

    def _call_model(self, body):
        vendor = self.server.vendor
        access = self.headers.get("authorization", "").removeprefix("Bearer ")
        vendor.calls.append((self.headers["host"], access))
        if not vendor.account.accepts(access):
            error = {"type": "authentication_error", "message": "the token is not valid"}
            return self._answer(401, {"type": "error", "error": error})
        with closing(http.client.HTTPConnection(vendor.model.url.removeprefix("http://"))) as model:
            model.request("POST", self.path, body, dict(self.headers))
            answer = model.getresponse()
            kept = {k: v for k, v in answer.getheaders() if k in ("content-type", "retry-after")}
            return self._send(answer.status, kept, answer.read())

    def _answer(self, status, value):
        self._send(status, {"content-type": "application/json"}, json.dumps(value).encode())

    def _send(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
