"""Servers on loopback for tests to reach. None of them dials anything but loopback."""

import base64
import contextlib
import socket
import socketserver
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

PATIENCE_S = 60


class TcpServer(socketserver.ThreadingTCPServer):
    """Gives each connection to `serve(sock)` in a thread. Use it as a context manager."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, serve=None, *, host="127.0.0.1", port=0, tls=None):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), None)
        self.serve = serve or self.serve
        self.port = self.server_address[1]
        self.connections = 0
        self._tls = tls

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def verify_request(self, *_):
        self.connections += 1
        return True

    def finish_request(self, sock, _):
        sock.settimeout(PATIENCE_S)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self._tls:
                sock = stack.enter_context(self._tls.wrap_socket(sock, server_side=True))
            self.serve(sock)

    def serve(self, sock):
        """Echoes, unless another behaviour was given."""
        while data := sock.recv(1 << 16):
            sock.sendall(data)


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message
    body: bytes


class WebServer(TcpServer):
    """Serves `pages`, bytes by path, and keeps each request. A path ending in / is HTML."""

    def __init__(self, pages=None, **options):
        super().__init__(**options)
        self.pages = {"/": b"hello\n"} if pages is None else pages
        self.requests = []

    def serve(self, sock):
        _WebHandler(sock, None, self)


class _WebHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.server.requests.append(Request(self.command, self.path, self.headers, self._body()))
        path = urlsplit(self.path).path
        page = self.server.pages.get(path, b"no such page\n")
        self.send_response(200 if path in self.server.pages else 404)
        self.send_header("Content-Type", "text/html" if path.endswith("/") else "text/plain")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(page)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline() or b"0", 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def log_message(self, *_):
        pass


class CorporateProxy(TcpServer):
    """An HTTP proxy that knows only `routes`: a port of the loopback for each `HOST:PORT`.

    `seen` has each request's method and target. Its error pages quote the request, as real ones do.
    """

    def __init__(self, routes, login=None):
        super().__init__()
        self.routes = routes
        self.login = login
        self.seen = []

    def serve(self, sock):
        head = read_head(sock)
        first, *lines = head.decode().split("\r\n")
        method, target, _ = first.split()
        self.seen.append((method, target))
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        port = self.routes.get(url.netloc if url.port else f"{url.netloc}:80")
        basic = base64.b64encode((self.login or "").encode()).decode()
        if self.login and f"Proxy-Authorization: Basic {basic}" not in lines:
            self._refuse(sock, 407, head)
        elif not port:
            self._refuse(sock, 403, head)
        elif method == "CONNECT":
            _join(sock, port, to_client=b"HTTP/1.1 200 OK\r\nVia: 1.1 corporate\r\n\r\n")
        else:
            kept = [line for line in lines if not line.startswith("Proxy-")]
            request = "\r\n".join([f"{method} {url.path} HTTP/1.1", *kept])
            _join(sock, port, to_server=request.encode())

    def _refuse(self, sock, status, head):
        sock.sendall(b"HTTP/1.1 %d No\r\nContent-Length: %d\r\n\r\n%b" % (status, len(head), head))


class SocksProxy(TcpServer):
    """As `CorporateProxy`, in SOCKS5 and for names only. `seen` has each `HOST:PORT`."""

    def __init__(self, routes, login=None):
        super().__init__()
        self.routes = routes
        self.login = login
        self.seen = []

    def serve(self, sock):
        def counted():
            return read_exactly(sock, read_exactly(sock, 1)[0])

        read_exactly(sock, 1)
        method = 2 if self.login else 0
        if method not in counted():
            return sock.sendall(b"\x05\xff")
        sock.sendall(bytes([5, method]))
        if self.login:
            read_exactly(sock, 1)
            if b":".join([counted(), counted()]).decode() != self.login:
                return sock.sendall(b"\x01\x01")
            sock.sendall(b"\x01\x00")
        read_exactly(sock, 4)
        target = f"{counted().decode()}:{int.from_bytes(read_exactly(sock, 2))}"
        self.seen.append(target)
        if target not in self.routes:
            return sock.sendall(b"\x05\x02\x00\x01" + bytes(6))
        return _join(sock, self.routes[target], to_client=b"\x05\x00\x00\x01" + bytes(6))


def _join(client, port, to_client=b"", to_server=b""):
    def carry(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as server:
        client.sendall(to_client)
        server.sendall(to_server)
        upload = threading.Thread(target=carry, args=(client, server), daemon=True)
        upload.start()
        carry(server, client)
        upload.join()


def read_exactly(sock, count):
    data = bytearray()
    while len(data) < count:
        if not (piece := sock.recv(count - len(data))):
            raise ConnectionError(f"closed after {bytes(data[-200:])!r}")
        data += piece
    return bytes(data)


def read_head(sock):
    """Read an HTTP message up to its blank line, and nothing more."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += read_exactly(sock, 1)
    return head


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))


@contextlib.contextmanager
def closed_port(port=0):
    """Reserve a loopback port on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", port))
        yield holder.getsockname()[1]


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def certificate(ca_file, *names):
    """A server's TLS context for these names. The authority that signed it goes to `ca_file`."""
    import ssl

    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(str(ca_file))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*names).configure_cert(context)
    return context
