"""Resolves names and opens TCP connections. Dialling takes addresses, so it never resolves."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from agentrun.network.hosts import address_of, is_loopback
from agentrun.network.sockets import on_error, ready
from agentrun.network.threads import in_daemon_thread

Resolver = Callable[[str], Awaitable[Sequence[str]]]

LOOPBACK = ("127.0.0.1", "::1")
_STAGGER_S = 0.25  # RFC 8305
_KEEPALIVE_S = 60


async def resolve(host: str) -> Sequence[str]:
    """The addresses of a canonical host, best first. Raises `OSError` if it has none."""
    if address_of(host):
        return (host,)
    if is_loopback(host):
        return LOOPBACK
    look_up = partial(socket.getaddrinfo, host.encode(), None, type=socket.SOCK_STREAM)
    answers = await in_daemon_thread(look_up, "agentrun-resolve")
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


async def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """Connect to the first address that answers. A slow one delays the next only briefly."""
    waiting = _alternate_families(addresses)
    attempts: list[socket.socket] = []
    errors: list[OSError] = []
    try:
        while waiting or attempts:
            if waiting:
                try:
                    attempts.append(_start_connect(waiting.pop(0), port))
                except OSError as error:  # a machine without IPv6
                    errors.append(error)
                    continue
            try:
                async with asyncio.timeout(_STAGGER_S if waiting else None):
                    sock = await ready(*attempts, to_write=True)
            except TimeoutError:
                continue
            attempts.remove(sock)
            if not (code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                return sock
            sock.close()
            errors.append(OSError(code, os.strerror(code)))
        # A server's own refusal says more than the lack of a route in the other family.
        raise max(errors, key=lambda error: isinstance(error, ConnectionRefusedError))
    finally:
        for sock in attempts:
            sock.close()


def is_own(address: str) -> bool:
    """Whether the address belongs to this machine. It asks the routing table and sends nothing."""
    with suppress(OSError), socket.socket(_family(address), socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))
        return bool(probe.getsockname()[0] == probe.getpeername()[0])
    return False


def _start_connect(address: str, port: int) -> socket.socket:
    sock = socket.socket(_family(address))
    with on_error(sock.close):
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A NAT drops a connection that is idle for minutes while a model thinks.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if idle := getattr(socket, "TCP_KEEPIDLE", 0) or getattr(socket, "TCP_KEEPALIVE", 0):
            sock.setsockopt(socket.IPPROTO_TCP, idle, _KEEPALIVE_S)
        with suppress(BlockingIOError):
            sock.connect((address, port))
    return sock


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _alternate_families(addresses: Sequence[str]) -> list[str]:
    """Move the other family's best address to second place, for networks where one is broken."""
    ordered = list(addresses)
    if other := next((each for each in ordered if _family(each) != _family(ordered[0])), None):
        ordered.insert(1, ordered.pop(ordered.index(other)))
    return ordered
