"""A server behind TLS that accepts one token, reached by name through a test's own proxy."""

import base64
from http.server import BaseHTTPRequestHandler

from support.servers import CorporateProxy, TcpServer, certificate

TOKEN = "made-up-4f9c2e7b1d8a6053c7e9b2a4d6f8"
URL = "https://private.test/"
FETCH = f'curl -sSf -H "Authorization: Bearer $WORD" {URL}'
NAMES = ("private.test", "other.test")


class PrivateSite(TcpServer):
    """Answers with the Authorization header that it got. `environ` lets agentrun reach it."""

    def __init__(self, folder, *, tls=True):
        ca = folder / "site-ca.pem"
        super().__init__(tls=certificate(ca, *NAMES, "localhost") if tls else None)
        self.proxy = CorporateProxy({f"{name}:443": self.port for name in NAMES})
        self.environ = {"ALL_PROXY": f"http://127.0.0.1:{self.proxy.port}", "SSL_CERT_FILE": ca}
        self.accepted, self.refused = 0, []

    def __enter__(self):
        self.proxy.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        self.proxy.__exit__()
        super().__exit__()

    def serve(self, sock):
        _Handler(sock, None, self)

    def answer(self, method, path, authorization, body):
        """The status and body for a request that has the token."""
        return 200, f"{authorization}\n".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        header = self.headers.get("Authorization", "")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        scheme, _, rest = header.partition(" ")
        if TOKEN in (base64.b64decode(rest).decode().split(":") if scheme == "Basic" else [rest]):
            self.server.accepted += 1
            status, page = self.server.answer(self.command, self.path, header, body)
        else:
            self.server.refused.append(header)
            status, page = 401, b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def files_with(folder, text):
    """The files below the folder that contain the text."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return [str(path.relative_to(folder)) for path in files if text.encode() in path.read_bytes()]
