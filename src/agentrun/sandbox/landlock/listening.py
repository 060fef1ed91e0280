"""Finds the sockets that listen at an address, from the kernel's tables in /proc/net."""

import contextlib
import struct
from collections.abc import Iterator

#: IPv4 addresses are written as IPv6 ones, after this prefix.
IPV4 = bytes(10) + b"\xff\xff"
ANYWHERE = (bytes(16), IPV4 + bytes(4))
_LISTEN, _ACCEPTS = b"0A", b"00010000"


def tcp_listeners(host: bytes, port: int) -> Iterator[int]:
    """The inodes of the sockets that could accept a connection to this address."""
    for table, prefix in (("tcp", IPV4), ("tcp6", b"")):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}", "rb") as rows:
            next(rows)
            for row in map(bytes.split, rows):
                if row[3] != _LISTEN:  # listeners come first
                    break
                digits, _, number = row[1].partition(b":")
                words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
                bound = prefix + struct.pack(f"{len(words)}I", *words)
                if int(number, 16) == port and bound in (host, *ANYWHERE):
                    yield int(row[9])


def abstract_listeners(name: bytes) -> Iterator[int]:
    """The inodes of the Unix sockets that listen at a name that starts with a null byte.

    Names are printed as they are, so the command could forge a row. That only adds an inode.
    """
    with open("/proc/net/unix", "rb") as file:
        rows = file.read()
    for before in rows.split(b" %b\n" % name.replace(b"\0", b"@"))[:-1]:
        fields = before.rpartition(b"\n")[2].split()
        if len(fields) == 7 and fields[3] == _ACCEPTS:
            yield int(fields[6])
