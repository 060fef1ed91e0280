"""Lists the TCP sockets that listen on this machine."""

import contextlib
import socket
import struct
from collections.abc import Iterator

from agentrun.sandbox.landlock.kernel import error
from agentrun.sandbox.seccomp.unneeded import AF_NETLINK

#: IPv4 addresses are written as IPv6 ones, after this prefix.
IPV4 = bytes(10) + b"\xff\xff"
_LISTEN = 10
_SOCK_DIAG, _BY_FAMILY, _DUMP = 4, 20, 0x301
_QUERY, _SOCKET = struct.Struct("IHH8xBB2xI48x"), struct.Struct("20x2s2x16s44xI")
#: A listener's address, port and inode.
Row = tuple[bytes, int, int]


def tcp_listeners() -> list[Row]:
    try:
        return list(from_netlink())
    except OSError:  # the kernel lacks the module
        return list(from_proc())


def from_netlink() -> Iterator[Row]:
    """Ask for the listeners alone. That is much quicker than /proc, which scans all connections."""
    with socket.socket(AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            query = (family, socket.IPPROTO_TCP, 1 << _LISTEN)
            kernel.send(_QUERY.pack(_QUERY.size, _BY_FAMILY, _DUMP, *query))
            for message in _messages(kernel):
                port, bound, inode = _SOCKET.unpack_from(message)
                bound = IPV4 + bound[:4] if family == socket.AF_INET else bound
                yield bound, int.from_bytes(port), inode


def _messages(kernel: socket.socket) -> Iterator[bytes]:
    while True:
        data = kernel.recv(1 << 15)
        while data:
            size, kind, code = struct.unpack_from("IH10xi", data)
            if kind != _BY_FAMILY:  # the end, or an error
                if code:
                    raise error(-code)
                return
            yield data[:size]
            data = data[size + -size % 4 :]


def from_proc() -> Iterator[Row]:
    for table, prefix in (("tcp", IPV4), ("tcp6", b"")):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}", "rb") as rows:
            next(rows)
            for row in map(bytes.split, rows):
                if int(row[3], 16) != _LISTEN:  # listeners come first
                    break
                digits, _, port = row[1].partition(b":")
                words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
                yield prefix + struct.pack(f"{len(words)}I", *words), int(port, 16), int(row[9])
