"""The parts of SOCKS5 (RFC 1928) that a server and a client share."""

from collections.abc import Awaitable, Callable
from enum import IntEnum
from ipaddress import ip_address

from agentrun.network.hosts import address_of

#: Returns exactly that many bytes, or raises.
Read = Callable[[int], Awaitable[bytes]]

VERSION = 5
CONNECT = 1
NO_AUTH, PASSWORD, NO_METHOD = 0, 2, 255
_IPV4, _NAME, _IPV6 = 1, 3, 4


class SocksReply(IntEnum):
    SUCCEEDED = 0
    FAILURE = 1
    NOT_ALLOWED = 2
    HOST_UNREACHABLE = 4
    CONNECTION_REFUSED = 5
    COMMAND_NOT_SUPPORTED = 7


def message(code: int, host: str = "0.0.0.0", port: int = 0) -> bytes:
    """Encode a request or a reply. `code` is a command or a `SocksReply`."""
    if address := address_of(host):
        where = bytes([_IPV4 if address.version == 4 else _IPV6]) + address.packed
    else:
        where = bytes([_NAME, len(host)]) + host.encode("ascii")
    return bytes([VERSION, code, 0]) + where + port.to_bytes(2)


async def read_message(read: Read) -> tuple[int, str, int]:
    """Read the code, the host as sent, and the port. Raises `ValueError` if it is not SOCKS5."""
    version, code, _, kind = await read(4)
    if version != VERSION or kind not in (_IPV4, _NAME, _IPV6):
        raise ValueError("not a SOCKS5 message")
    if kind == _NAME:
        host = (await read((await read(1))[0])).decode()
    else:
        host = str(ip_address(await read(4 if kind == _IPV4 else 16)))
    return code, host, int.from_bytes(await read(2))
