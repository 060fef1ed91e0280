"""Normalises hosts, so that the host that is checked is the one that is dialled. No I/O.

A canonical host is a lower-case ASCII name without a trailing dot, or an address as `ipaddress`
prints it, without brackets.
"""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# Resolvers read `127.1`, `0x7f000001` and `0177.0.0.1` as addresses, so none passes as a name.
_ENDS_IN_NUMBER = re.compile(r"(?:.*\.)?(?:[0-9]+|0x[0-9a-f]*)")
_AUTHORITY = re.compile(r"(?:\[([^\]]*:[^\]]*)\]|([^:\[\]]*))(?::([0-9]{1,5}))?")
_LOCAL_SUFFIXES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa")

# IANA's special-purpose ranges, listed here because `is_global` differs between Python releases.
_NOT_PUBLIC = tuple(
    ip_network(block)
    for block in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT, and some clouds' metadata
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host agent
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # Teredo and other protocol assignments
        "2001:db8::/32",
        "2002::/16",  # 6to4
        "3fff::/20",
    )
)
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def canonical(host: str) -> str:
    """The canonical form of a host. Raises `ValueError` if it is neither a name nor an address."""
    if ":" in host:
        if "%" in host:
            raise ValueError("an address cannot have a zone")
        six = IPv6Address(host)
        return str(six.ipv4_mapped or six)
    # Python's codec is IDNA 2003, which turns these into another domain's letters.
    if not host.isascii() and (len(host) > 253 or re.search("[ßẞς\u200c\u200d]", host)):
        raise ValueError("write this name in its xn-- form")
    with suppress(UnicodeError, OSError):
        name = (host if host.isascii() else host.encode("idna").decode()).lower().removesuffix(".")
        if len(name) <= 253 and _NAME.fullmatch(name):
            is_address = _ENDS_IN_NUMBER.fullmatch(name)
            return socket.inet_ntoa(socket.inet_aton(name)) if is_address else name
    raise ValueError("not a host name or address")


def split_authority(text: str) -> tuple[str, int | None]:
    """The canonical host and the port of `HOST`, `HOST:PORT` or `[V6]:PORT`, or `ValueError`."""
    match = _AUTHORITY.fullmatch(text)
    if not match:
        raise ValueError("not HOST or HOST:PORT")
    port = int(match[3]) if match[3] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("a port is 1 to 65535")
    return canonical(match[1] or match[2]), port


def authority(host: str, port: int | None) -> str:
    """The inverse of `split_authority`."""
    return (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")


def address_of(host: str) -> Address | None:
    """The host as an IP address, or None for a name."""
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else f".{host}".endswith(".localhost")


def is_public(address: Address) -> bool:
    """Whether an address is on the open internet, and not in the user's own network."""
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # on an IPv6-only network, all of IPv4 is reached this way
            return is_public(IPv4Address(int(address) & 0xFFFFFFFF))
        if address not in _GLOBAL_UNICAST:
            return False
    return not any(address in block for block in _NOT_PUBLIC)


def is_local_name(name: str) -> bool:
    """Whether a name can mean something only on a private network."""
    return "." not in name or name.endswith(_LOCAL_SUFFIXES)
