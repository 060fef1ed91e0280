"""The one place where a connection from the sandbox is judged, reported and dialled.

A name that no rule covers is never resolved, since a look-up alone carries data out. Any other is
resolved once, and the addresses that were checked are the ones dialled.
"""

import socket
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal

from agentrun.events import Network, Notice
from agentrun.network.dial import dial
from agentrun.network.hosts import Address, address_of, authority, is_local_name, is_public
from agentrun.network.outbound import Outbound
from agentrun.network.rules import WEB_PORTS, NetworkPolicy
from agentrun.network.upstream import Upstream, UpstreamError

Emit = Callable[[Network | Notice], None]
Reason = Literal["not_allowed", "private_address"]

MAX_REMEMBERED = 4096


class Refused(Exception):
    """The policy forbids the target. The message names the cause and the flag."""

    def __init__(self, host: str, port: int, reason: Reason) -> None:
        cause = "is not an allowed host" if reason == "not_allowed" else "is a private address"
        rule = authority(host, None if port in WEB_PORTS else port)
        super().__init__(f"{authority(host, port)} {cause} ({reason}); add --allow-host {rule}")
        self.reason = reason


@dataclass(frozen=True)
class Route:
    sock: socket.socket
    #: The peer is the caller's proxy, which expects a request with a full URL.
    proxied: bool = False


class Egress:
    def __init__(
        self,
        policy: NetworkPolicy,
        outbound: Outbound,
        emit: Emit,
        public: Callable[[Address], bool] = is_public,
    ) -> None:
        self.outbound = outbound
        self._policy = policy
        self._emit = emit
        self._public = public
        self._said: dict[Hashable, None] = {}

    async def open(self, host: str, port: int, *, plain_http: bool = False) -> Route:
        """A connection for a canonical host. `Refused`, or `OSError` if it cannot be reached."""
        reason: Reason | None = None
        try:
            async with self.outbound.deadline(host, port):
                return await self._open(host, port, plain_http)
        except Refused as refusal:
            reason = refusal.reason
            raise
        except UpstreamError as error:  # the user's to fix, and few clients show a 502's text
            self.warn(str(error))
            raise
        finally:
            if self._is_new((host, port, reason)):
                self._emit(Network(host=host, port=port, allowed=reason is None, reason=reason))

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

    async def _open(self, host: str, port: int, plain_http: bool) -> Route:
        grant = self._policy.grant(host, port)
        if grant is None:
            raise Refused(host, port, "not_allowed")
        if grant == "public" and address_of(host) and not self._only_public([host]):
            raise Refused(host, port, "private_address")
        if upstream := self.outbound.upstream(host, port, tls=not plain_http and port != 80):
            if grant == "public" and not address_of(host):
                await self._check_name_for(upstream, host, port)
            # Proxies quote a failed request in their error pages, password and all.
            if plain_http and upstream.scheme == "http" and not upstream.login:
                return Route(await self.outbound.reach(upstream), proxied=True)
            return Route(await self.outbound.through(upstream, host, port))
        addresses = await self.outbound.resolve(host)
        if grant == "exact":
            return Route(await dial(addresses, port))
        return Route(await self._dial_public(host, port, addresses))

    async def _dial_public(self, host: str, port: int, addresses: Sequence[str]) -> socket.socket:
        if public := self._only_public(addresses):
            sock = await dial(public, port)
            try:
                # This machine's own public address would lead past its firewall.
                if sock.getsockname()[0] != sock.getpeername()[0]:
                    return sock
            except OSError:
                sock.close()
                raise
            sock.close()
        raise Refused(host, port, "private_address")

    async def _check_name_for(self, upstream: Upstream, host: str, port: int) -> None:
        """The caller's proxy resolves the name anew, so refuse if it could pick a private one."""
        if is_local_name(host):
            raise Refused(host, port, "private_address")
        try:
            addresses = await self.outbound.resolve(host)
        except OSError:
            self.warn(
                f"a name that does not resolve here went to the proxy in {upstream.variable};"
                " only that proxy can keep such names from private addresses"
            )
            return
        if len(self._only_public(addresses)) < len(addresses):
            raise Refused(host, port, "private_address")

    def _only_public(self, addresses: Sequence[str]) -> list[str]:
        return [address for address in addresses if self._public(ip_address(address))]
