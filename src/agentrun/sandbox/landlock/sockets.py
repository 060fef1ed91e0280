"""Creates and connects the command's sockets.

The supervisor keeps a copy of each new socket until it is connected or listens. So it can connect
it with an address that it has checked, and needs no right to take a descriptor from the command.
"""

import contextlib
import errno
import os
import socket
import struct
from collections.abc import Mapping

from agentrun.sandbox.landlock.calls import CONTINUE, Call, Handler, c_int
from agentrun.sandbox.landlock.kernel import error, syscall
from agentrun.sandbox.landlock.listening import IPV4, tcp_listeners
from agentrun.sandbox.landlock.paths import Paths
from agentrun.sandbox.landlock.resolve import AT_CWD, Found, resolve

_LOOPBACK_4, _LOOPBACK_6 = IPV4 + bytes((127, 0, 0, 1)), bytes(15) + b"\1"
_ANY_4, _ANY_6 = IPV4 + bytes(4), bytes(16)
_KIND = 0xF
_MAX_ADDRESS = 128


class _Theirs:
    """A socket's descriptor in the command."""

    def __init__(self, call: Call, descriptor: int, inode: int) -> None:
        self._link = f"/proc/{call.status(b'Tgid')}/fd/{c_int(descriptor)}"
        self._target = f"socket:[{inode}]"

    def is_open(self) -> bool:
        try:
            return os.readlink(self._link) == self._target
        except OSError:
            return False


class Sockets:
    def __init__(self, paths: Paths, routes: Mapping[int, int]) -> None:
        """`routes` maps a loopback port to the port of agentrun's listener for it."""
        self._paths = paths
        self._routes = routes
        self._unconnected: dict[int, tuple[socket.socket, _Theirs]] = {}
        #: For the inode of each TCP socket that has listened: whether it takes only IPv6.
        self._servers: dict[int, bool] = {}
        #: The abstract Unix sockets that have listened, by kind and name.
        self._abstract: dict[tuple[int, bytes], _Theirs] = {}

    def handlers(self) -> dict[str, Handler]:
        return {
            "socket": self._create,
            "socketpair": self._create_pair,
            "listen": self._listen,
            "connect": self._connect,
        }

    def _create(self, call: Call, family: int, kind: int, protocol: int, *_: int) -> int:
        self._drop_closed()
        made = socket.socket(fileno=syscall("socket", family, kind | os.O_CLOEXEC, protocol))
        if made.family != socket.AF_UNIX:  # whatever it binds to, no other machine reaches it
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        if kind & _KIND == socket.SOCK_DGRAM:
            # Each datagram can name its own address, so sending is turned off. Tools still need
            # such a socket to list interfaces. Linux reports an error here, but applies it.
            with made:
                with contextlib.suppress(OSError):
                    made.shutdown(socket.SHUT_WR)
                return call.add(made.fileno(), kind)
        number = call.add(made.fileno(), kind)
        inode = os.fstat(made.fileno()).st_ino
        self._unconnected[inode] = made, _Theirs(call, number, inode)
        return number

    def _create_pair(self, call: Call, _: int, kind: int, __: int, result: int, *___: int) -> int:
        """A pair for datagrams, as one that keeps their bounds but cannot send to an address."""
        ends = socket.socketpair(type=c_int(kind) & ~_KIND | socket.SOCK_SEQPACKET)
        with ends[0], ends[1]:
            call.write(result, struct.pack("2i", *(call.add(end.fileno(), kind) for end in ends)))
        return 0

    def _drop_closed(self) -> None:
        """Close our copies of the sockets that the command has closed, which may occupy a port."""
        for inode, (ours, theirs) in list(self._unconnected.items()):
            if not theirs.is_open():
                del self._unconnected[inode]
                ours.close()

    def _listen(self, call: Call, descriptor: int, backlog: int, *_: int) -> int:
        if (inode := _inode(call, descriptor)) not in self._unconnected:
            self._servers.setdefault(inode, True)
            return CONTINUE
        syscall("listen", self._unconnected[inode][0].fileno(), backlog)
        with self._unconnected.pop(inode)[0] as ours:
            if ours.family == socket.AF_UNIX:
                if isinstance(name := ours.getsockname(), bytes):
                    self._abstract[ours.type, name] = _Theirs(call, descriptor, inode)
            else:
                self._servers[inode] = ours.family == socket.AF_INET6 and bool(
                    ours.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
                )
        return 0

    def _connect(self, call: Call, descriptor: int, at: int, size: int, *_: int) -> int | None:
        if not 2 < c_int(size) <= _MAX_ADDRESS:
            raise error(errno.EINVAL)
        inode, address = _inode(call, descriptor), call.read(at, c_int(size))
        ours = self._unconnected.get(inode, (None,))[0]
        file = None
        if struct.unpack_from("H", address)[0] != socket.AF_UNIX:
            address = self._checked_port(address, ours)
        elif address[2]:
            file = self._checked_file(call, address[2:].partition(b"\0")[0])
            address = address[:2] + file.link.encode()
        elif ours:
            server = self._abstract.get((ours.type, address[2:]))
            if not (server and server.is_open()):
                raise error(errno.ECONNREFUSED)
        if not ours:
            raise error(errno.EISCONN)
        del self._unconnected[inode]

        def connect(_: Found | None = file) -> int:  # the file stays open until this is done
            with ours:
                try:
                    return syscall("connect", ours.fileno(), address, len(address))
                except OSError as failure:
                    if failure.errno != errno.EINPROGRESS:  # the command may try again
                        self._unconnected[inode] = ours.dup(), theirs
                    raise

        theirs = _Theirs(call, descriptor, inode)
        if not os.get_blocking(ours.fileno()):
            return connect()
        call.answer_later(connect)
        return None

    def _checked_port(self, address: bytes, ours: socket.socket | None) -> bytes:
        """The address to use for this one: a listener of agentrun's, or one of the command's."""
        family, port = struct.unpack_from("H", address)[0], int.from_bytes(address[2:4])
        if family not in (socket.AF_INET, socket.AF_INET6):
            raise error(errno.EAFNOSUPPORT)
        host = IPV4 + address[4:8] if family == socket.AF_INET else address[8:24]
        host = {_ANY_4: _LOOPBACK_4, _ANY_6: _LOOPBACK_6}.get(host, host)
        if host != _LOOPBACK_6 and not host.startswith(IPV4 + b"\x7f"):
            raise error(errno.ENETUNREACH)
        if port in self._routes and host in (_LOOPBACK_4, _LOOPBACK_6):
            host, port = _LOOPBACK_4, self._routes[port]
            if ours and family == socket.AF_INET6:
                with contextlib.suppress(OSError):  # it is bound already
                    ours.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        elif not self._serves(host, port):
            raise error(errno.ECONNREFUSED)
        place = host[12:] + bytes(8) if family == socket.AF_INET else bytes(4) + host + bytes(4)
        return address[:2] + port.to_bytes(2) + place

    def _checked_file(self, call: Call, path: bytes) -> Found:
        if not self._paths.may_connect(file := resolve(call, AT_CWD, path)):
            raise error(errno.ECONNREFUSED)
        return file

    def _serves(self, host: bytes, port: int) -> bool:
        """Whether the command listens at this address. Then nothing else on the machine can."""
        for bound, at, inode in tcp_listeners():
            if at == port and inode in self._servers:
                takes_all = bound == _ANY_6 and not self._servers[inode]
                if takes_all or bound in (host, _ANY_4 if host.startswith(IPV4) else _ANY_6):
                    return True
        return False


def _inode(call: Call, descriptor: int) -> int:
    try:
        link = os.readlink(f"/proc/{call.thread}/fd/{c_int(descriptor)}")
    except FileNotFoundError:
        raise error(errno.EBADF) from None
    if not link.startswith("socket:["):
        raise error(errno.ENOTSOCK)
    return int(link[8:-1])
