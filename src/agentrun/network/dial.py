"""Resolves names and opens TCP connections. Dialling takes addresses, so it never resolves."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future

from agentrun.network.hosts import address_of, is_loopback

Resolver = Callable[[str], Awaitable[Sequence[str]]]

LOOPBACK = ("127.0.0.1", "::1")
_STAGGER_S = 0.25  # RFC 8305


async def resolve(host: str) -> Sequence[str]:
    """The addresses of a canonical host, best first. `OSError` if it has none."""
    if address_of(host):
        return (host,)
    if is_loopback(host):
        return LOOPBACK
    found: Future[list[str]] = Future()

    def look_up() -> None:
        if not found.set_running_or_notify_cancel():
            return
        try:
            answers = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
        except OSError as error:
            found.set_exception(error)
        else:
            found.set_result(list(dict.fromkeys(str(answer[4][0]) for answer in answers)))

    # Not the loop's executor: the end of a run would wait for a resolver that hangs.
    threading.Thread(target=look_up, name="agentrun-resolve", daemon=True).start()
    return await asyncio.wrap_future(found)


async def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """A connection to the first address that answers. A silent one delays the next only briefly."""
    waiting = _alternate_families(addresses)
    attempts: dict[asyncio.Task[None], socket.socket] = {}
    errors: list[BaseException] = []
    loop = asyncio.get_running_loop()
    try:
        while waiting or attempts:
            if waiting:
                address = waiting.pop(0)
                try:
                    sock = _new_socket(address)
                except OSError as error:  # a machine without IPv6
                    errors.append(error)
                    continue
                attempts[loop.create_task(loop.sock_connect(sock, (address, port)))] = sock
            done, _ = await asyncio.wait(
                attempts,
                timeout=_STAGGER_S if waiting else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for task in done:
                if (failure := task.exception()) is None:
                    return attempts.pop(task)
                errors.append(failure)
                attempts.pop(task).close()
        raise errors[0]
    finally:
        for task, sock in attempts.items():
            _abandon(task, sock)


async def receive(sock: socket.socket, count: int) -> bytes:
    """Exactly `count` bytes of a handshake, leaving what follows in the socket. Or `EOFError`."""
    data = b""
    while len(data) < count:
        piece = await asyncio.get_running_loop().sock_recv(sock, count - len(data))
        if not piece:
            raise EOFError
        data += piece
    return data


def _new_socket(address: str) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def _abandon(attempt: asyncio.Task[None], sock: socket.socket) -> None:
    def close(_: object) -> None:
        if not attempt.cancelled():
            attempt.exception()  # read, so that asyncio does not log it
        sock.close()

    # Only once the loop has stopped watching the descriptor may its number be used again.
    attempt.cancel()
    attempt.add_done_callback(close)


def _alternate_families(addresses: Sequence[str]) -> list[str]:
    """Moves the other family's best address to second place, for networks where one is broken."""
    ordered = list(addresses)
    other = next((each for each in ordered if (":" in each) != (":" in ordered[0])), None)
    if other:
        ordered.remove(other)
        ordered.insert(1, other)
    return ordered
