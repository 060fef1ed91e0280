"""The one place where a connection from the sandbox is judged, reported and dialled.

A name that no rule covers is never resolved, since a look-up alone carries data out. Any other is
resolved once, and the addresses that were checked are the ones dialled.
"""

import asyncio
import socket
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal

from agentrun.events import Network, Notice
from agentrun.network.client.dial import dial, is_own
from agentrun.network.client.outbound import Outbound
from agentrun.network.client.parent_proxy import ParentProxy, ParentProxyError
from agentrun.network.hosts import address_of, authority, is_local_name, is_public
from agentrun.network.rules import WEB_PORTS, NetworkPolicy

Emit = Callable[[Network | Notice], None]
Reason = Literal["not_allowed", "private_address"]

MAX_REMEMBERED = 4096
# Where only a proxy leads out, the resolver often never answers for an outside name.
_LOOK_UP_BEHIND_PROXY_S = 3.0


class ConnectionDenied(Exception):
    """The policy forbids the target. The message names the cause and the flag."""

    def __init__(self, host: str, port: int, reason: Reason) -> None:
        cause = "is not an allowed host" if reason == "not_allowed" else "is a private address"
        rule = authority(host, None if port in WEB_PORTS else port)
        super().__init__(f"{authority(host, port)} {cause} ({reason}); add --allow-host {rule}")
        self.reason = reason


@dataclass(frozen=True)
class Destination:
    sock: socket.socket
    #: Set when the peer is the caller's proxy, which expects a request with a full URL.
    upstream: ParentProxy | None = None


class Egress:
    def __init__(self, policy: NetworkPolicy, outbound: Outbound, emit: Emit) -> None:
        self.outbound = outbound
        self._policy = policy
        self._emit = emit
        self._said: dict[Hashable, None] = {}

    async def open(self, host: str, port: int, *, plain_http: bool = False) -> Destination:
        """A connection for a canonical host. `Refused`, or `OSError` if it cannot be reached."""
        try:
            async with self.outbound.deadline(host, port):
                return await self._open(host, port, plain_http)
        except ParentProxyError as error:  # the user's to fix, and few clients show a 502's text
            self.warn(str(error))
            raise

    def warn(self, message: str) -> None:
        """Emits a warning, once."""
        if self._is_new(message):
            self._emit(Notice(message=message))

    def _is_new(self, key: Hashable) -> bool:
        if key in self._said:
            return False
        # Forgetting may repeat an event. Falling silent would let a flood hide what follows it.
        if len(self._said) >= MAX_REMEMBERED:
            del self._said[next(iter(self._said))]
        self._said[key] = None
        return True

    async def _open(self, host: str, port: int, plain_http: bool) -> Destination:
        with self._verdict(host, port):
            way = await self._judge(host, port, plain_http)
        if not isinstance(way, ParentProxy):
            return Destination(await dial(way, port))
        if plain_http and way.scheme == "http":  # most proxies refuse a CONNECT to port 80
            return Destination(await self.outbound.reach(way), way)
        return Destination(await self.outbound.through(way, host, port))

    @contextmanager
    def _verdict(self, host: str, port: int) -> Iterator[None]:
        """A look-up that failed or was cut short is reported as allowed: the name did leave."""
        reason: Reason | None = None
        try:
            yield
        except ConnectionDenied as refusal:
            reason = refusal.reason
            raise
        finally:
            if self._is_new((host, port, reason)):
                self._emit(Network(host=host, port=port, allowed=reason is None, reason=reason))

    async def _judge(self, host: str, port: int, plain_http: bool) -> ParentProxy | Sequence[str]:
        """The caller's proxy to go through, or the addresses that may be dialled."""
        grant = self._policy.grant(host, port)
        if grant is None:
            raise ConnectionDenied(host, port, "not_allowed")
        if grant == "public" and address_of(host) and not _leads_out(host):
            raise ConnectionDenied(host, port, "private_address")
        if upstream := self.outbound.upstream(host, port, tls=not plain_http and port != 80):
            if grant == "public" and not address_of(host) and await self._may_be_private(host):
                raise ConnectionDenied(host, port, "private_address")
            return upstream
        addresses = await self.outbound.resolve(host)
        if grant == "public" and not (addresses := list(filter(_leads_out, addresses))):
            raise ConnectionDenied(host, port, "private_address")
        return addresses

    async def _may_be_private(self, name: str) -> bool:
        """The caller's proxy resolves the name anew, and could pick any of its addresses."""
        if is_local_name(name):
            return True
        try:
            async with asyncio.timeout(_LOOK_UP_BEHIND_PROXY_S):
                return not all(map(_leads_out, await self.outbound.resolve(name)))
        except OSError:
            self.warn(
                "a name that does not resolve here went to your own proxy;"
                " only that proxy can keep such names from private addresses"
            )
            return False


def _leads_out(address: str) -> bool:
    # This machine's own public address would lead past its firewall.
    return is_public(ip_address(address)) and not is_own(address)
