"""Checks, reports and dials every connection from the sandbox.

A name that no rule covers is never resolved, since a DNS look-up can leak data. Any other name is
resolved once, and the addresses that were checked are the ones dialled.
"""

import asyncio
import socket
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal

from agentrun.events import Network, Notice
from agentrun.network.client.dial import dial, is_own
from agentrun.network.client.outbound import Outbound
from agentrun.network.client.parent_proxy import ParentProxy, ParentProxyError, parent_proxy_for
from agentrun.network.hosts import address_of, authority, is_local_name, is_public
from agentrun.network.rules import WEB_PORTS, NetworkPolicy

Emit = Callable[[Network | Notice], None]
Reason = Literal["not_allowed", "private_address"]

MAX_REMEMBERED = 4096
# On a network that requires a proxy, DNS often never answers for an outside name.
_LOOK_UP_BEHIND_PROXY_S = 3.0


class ConnectionDenied(Exception):
    """The policy forbids the target. The message names the cause and the flag."""

    def __init__(self, host: str, port: int, reason: Reason) -> None:
        cause = "is not an allowed host" if reason == "not_allowed" else "is a private address"
        rule = authority(host, None if port in WEB_PORTS else port)
        super().__init__(f"{authority(host, port)} {cause} ({reason}); add --allow-host {rule}")
        self.reason = reason


@dataclass(frozen=True)
class Peer:
    sock: socket.socket
    #: Set when the peer is the parent proxy, which expects a request with a full URL.
    proxy: ParentProxy | None = None


class Egress:
    def __init__(self, policy: NetworkPolicy, outbound: Outbound, emit: Emit) -> None:
        self.outbound = outbound
        self._policy = policy
        self._emit = emit
        self._reported: dict[Hashable, None] = {}

    async def open(self, host: str, port: int, *, plain_http: bool = False) -> Peer:
        """Connect to a canonical host. Raises `ConnectionDenied`, or `OSError` if unreachable."""
        try:
            async with self.outbound.deadline(host, port):
                return await self._open(host, port, plain_http)
        except ParentProxyError as error:  # the user must fix it, and few clients show a 502's text
            self.warn(str(error))
            raise

    def warn(self, message: str) -> None:
        """Emit a warning, unless it was emitted before."""
        if self._is_new(message):
            self._emit(Notice(message=message))

    def _is_new(self, key: Hashable) -> bool:
        if key in self._reported:
            return False
        # Dropping the oldest may repeat an event, but a flood cannot hide later connections.
        if len(self._reported) >= MAX_REMEMBERED:
            del self._reported[next(iter(self._reported))]
        self._reported[key] = None
        return True

    async def _open(self, host: str, port: int, plain_http: bool) -> Peer:
        reason: Reason | None = None
        try:
            route = await self._check(host, port, plain_http)
        except ConnectionDenied as refusal:
            reason = refusal.reason
            raise
        finally:  # a failed look-up counts as allowed: the name was sent out
            if self._is_new((host, port, reason)):
                self._emit(Network(host=host, port=port, allowed=reason is None, reason=reason))
        if not isinstance(route, ParentProxy):
            return Peer(await dial(route, port))
        if plain_http and route.scheme == "http":  # most proxies refuse a CONNECT to port 80
            return Peer(await self.outbound.dial_proxy(route), route)
        return Peer(await self.outbound.tunnel(route, host, port))

    async def _check(self, host: str, port: int, plain_http: bool) -> ParentProxy | Sequence[str]:
        """Apply the policy. Return the parent proxy to use, or the addresses to dial."""
        grant = self._policy.grant(host, port)
        if grant is None:
            raise ConnectionDenied(host, port, "not_allowed")
        if grant == "public" and address_of(host) and not _is_external(host):
            raise ConnectionDenied(host, port, "private_address")
        tls = not plain_http and port != 80
        if proxy := parent_proxy_for(self.outbound.environ, host, port, tls=tls):
            if grant == "public" and not address_of(host) and await self._may_be_private(host):
                raise ConnectionDenied(host, port, "private_address")
            return proxy
        addresses = await self.outbound.resolver(host)
        if grant == "public" and not (addresses := list(filter(_is_external, addresses))):
            raise ConnectionDenied(host, port, "private_address")
        return addresses

    async def _may_be_private(self, name: str) -> bool:
        """Whether any address is private. The parent proxy resolves again and may pick any."""
        if is_local_name(name):
            return True
        try:
            async with asyncio.timeout(_LOOK_UP_BEHIND_PROXY_S):
                return not all(map(_is_external, await self.outbound.resolver(name)))
        except OSError:
            self.warn(
                "a name that does not resolve here went to your own proxy;"
                " only that proxy can keep such names from private addresses"
            )
            return False


def _is_external(address: str) -> bool:
    # This machine's own public address would bypass its firewall.
    return is_public(ip_address(address)) and not is_own(address)
