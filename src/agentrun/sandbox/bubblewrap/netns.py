"""Listens on the loopback of a sandbox's network namespace, from outside it. Linux only.

A socket stays in the namespace that it was created in. Only a process with one thread
can enter the user namespace that owns it, so a fork makes the sockets and hands them back.
"""

import contextlib
import fcntl
import functools
import os
import socket
from collections.abc import Callable, Sequence

from agentrun.sandbox.process import Listeners, reap

_NS_GET_USERNS = 0xB701
_BACKLOG = 512


def listen_inside(pid: int, gateway: int, proxy: int, host_ports: Sequence[int]) -> Listeners:
    addresses = [("127.0.0.1", port) for port in (gateway, proxy, *host_ports)]
    if os.path.exists("/proc/net/if_inet6"):
        addresses += [("::1", port) for port in host_ports]
    families = [socket.AF_INET6 if ":" in host else socket.AF_INET for host, _ in addresses]
    listening = []
    with contextlib.ExitStack() as on_error:
        made = [on_error.enter_context(each) for each in _sockets_in(pid, families)]
        for listener, address in zip(made, addresses, strict=True):
            try:
                listener.bind(address)
            except OSError:
                if listener.family == socket.AF_INET:
                    raise
                listener.close()  # IPv6 is switched off there
            else:
                listener.listen(_BACKLOG)
                listening.append(listener)
        on_error.pop_all()
    return Listeners(listening[0], listening[1], listening[2:])


def _sockets_in(pid: int, families: Sequence[int]) -> list[socket.socket]:
    setns = load_setns()
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        helper = os.fork()
        if helper == 0:  # other threads' locks may be held here: no import, no output
            try:
                _enter(pid, setns)
                for family in families:
                    with socket.socket(family) as made:
                        socket.send_fds(theirs, [b"+"], [made.fileno()])
            except OSError as error:
                theirs.send(str(error).encode())
            finally:
                os._exit(0)
        theirs.close()
        sockets: list[socket.socket] = []
        try:
            for family in families:
                message, fds, _, _ = socket.recv_fds(ours, 1024, 1, socket.MSG_CMSG_CLOEXEC)
                if not fds:
                    raise OSError(message.decode() or "no socket came back")
                os.set_inheritable(fds[0], False)
                sockets.append(socket.socket(family, fileno=fds[0]))
        finally:
            ours.close()
            reap(helper)
    return sockets


def _enter(pid: int, setns: Callable[[int], None]) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    # Not /proc/PID/ns/user: unprivileged, bubblewrap moves on into a second user namespace.
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    if os.fstat(owner).st_ino != os.stat("/proc/self/ns/user").st_ino:
        setns(owner)
    setns(network)


@functools.cache
def load_setns() -> Callable[[int], None]:
    native: Callable[[int], None] | None = getattr(os, "setns", None)  # Python 3.12 and later
    if native:
        return native
    import ctypes

    function = ctypes.CDLL(None, use_errno=True).setns

    def setns(fd: int) -> None:
        if function(fd, 0):
            raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")

    return setns
