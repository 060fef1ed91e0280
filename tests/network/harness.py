"""A proxy on its own event loop, and raw socket clients for it.

Its resolver knows only the names that a test gives it, and those lead to the test's own servers.
So a guard that failed would dial nothing else.
"""

import asyncio
import gc
import http.client
import socket
import threading

from agentrun.events import Network, Notice
from agentrun.network.proxy.server import Proxy
from agentrun.network.rules import NetworkPolicy
from support.servers import PATIENCE_S, read_exactly, read_head

NAMES = {
    "allowed.test": ["127.0.0.1"],
    "other.test": ["127.0.0.1"],
    "a.wild.test": ["127.0.0.1"],
    "localhost": ["127.0.0.1"],
    "127.0.0.1": ["127.0.0.1"],
    "::1": ["::1"],
}


class Running:
    """A running proxy. Leaving the block fails if it logged an error or left a task behind."""

    def __init__(
        self,
        *allow,
        mode=None,
        environ=None,
        names=NAMES,
        limits=None,
        host_port=None,
        interception=None,
    ):
        self.events, self.looked_up, self._errors = [], [], []
        self._names = names
        policy = NetworkPolicy.of(mode, allow)
        proxy = Proxy(
            policy,
            environ or {},
            self.events.append,
            interception,
            limits=limits,
            resolver=self._resolve,
        )
        listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = listener.getsockname()[1]
        self._serving = proxy.forward(listener, host_port) if host_port else proxy.serve(listener)
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: self._errors.append(context))

    def __enter__(self):
        self._task = self._loop.create_task(self._serving)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()
        assert self._task.cancelled()
        assert not self._left
        assert not self._errors

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join(PATIENCE_S)

    def _run(self):
        self._task.add_done_callback(lambda _: self._loop.stop())
        self._loop.run_forever()
        self._left = asyncio.all_tasks(self._loop)
        gc.collect(1)  # a failed task is logged when it is collected
        self._loop.close()

    async def _resolve(self, host):
        self.looked_up.append(host)
        if host not in self._names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        answer = self._names[host]
        return await answer() if callable(answer) else answer

    @property
    def verdicts(self):
        found = [each for each in self.events if isinstance(each, Network)]
        assert all(each.allowed == (each.reason is None) for each in found)
        return [(each.host, each.port, each.reason) for each in found]

    @property
    def warnings(self):
        return [each.message for each in self.events if isinstance(each, Notice)]

    def open(self, data=b""):
        sock = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        sock.sendall(data)
        return sock

    def ask(self, data, method="GET"):
        """The answer to these bytes, as the standard library reads it. Its body is `.body`."""
        with self.open(data) as sock:
            return answer_on(sock, method)

    def get(self, url):
        return self.ask(f"GET {url} HTTP/1.1\r\nHost: any\r\n\r\n".encode())

    def connect(self, target):
        return self.ask(connect_request(target))

    def tunnel(self, target):
        sock = self.open(connect_request(target))
        assert read_head(sock).startswith(b"HTTP/1.1 200 ")
        return sock

    def socks(self, address, port, command=1):
        """The reply's code, and the socket. `address` is a name, or encoded SOCKS bytes."""
        if isinstance(address, str):
            address = bytes([3, len(address.encode())]) + address.encode()
        sock = self.open(b"\x05\x01\x00")
        assert read_exactly(sock, 2) == b"\x05\x00"
        sock.sendall(bytes([5, command, 0]) + address + port.to_bytes(2))
        reply = read_exactly(sock, 10)
        assert (reply[0], reply[2], reply[3]) == (5, 0, 1)
        return reply[1], sock

    def socks_code(self, *request):
        code, sock = self.socks(*request)
        sock.close()
        return code


def connect_request(target):
    return f"CONNECT {target} HTTP/1.1\r\nHost: any\r\n\r\n".encode()


def answer_on(sock, method="GET"):
    answer = http.client.HTTPResponse(sock, method=method)
    answer.begin()
    answer.body = answer.read()
    return answer


def echoes(sock):
    sock.sendall(b"ping")
    return read_exactly(sock, 4) == b"ping"
