"""The command's seccomp filter: which calls go to the supervisor, and which are refused."""

import errno
import os
import signal
import socket
from collections.abc import Iterable, Iterator

from agentrun.sandbox.landlock import processes
from agentrun.sandbox.landlock.ruleset import ABI_SCOPES
from agentrun.sandbox.seccomp import unneeded
from agentrun.sandbox.seccomp.numbers import NATIVE, TABLES
from agentrun.sandbox.seccomp.program import ALLOW, NOTIFY, Rule, compile_rules, equals, fail, has

#: mseal. Later calls, such as setxattrat and file_setattr, do not exist for the command.
_NEWEST = 462
_REFUSE, _ABSENT, _IGNORE = fail(errno.EPERM), fail(errno.ENOSYS), fail(0)
#: These would make a path mean something else to the command than to the supervisor.
_NAMESPACES = (
    *("unshare", "setns", "chroot", "pivot_root", "mount", "umount2", "mount_setattr"),
    *("open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick"),
)
_NEW_NAMESPACES = 0x7E020000
#: The first two keep their flags in memory. A Landlock sandbox inside would not bind the
#: supervisor. Message queues are shared with the host.
_MISSING = ("clone3", "openat2", "landlock_create_ruleset", "mq_open", "mq_unlink")
#: Requests for terminals, sockets, /dev/random and pidfds. Those of file systems can change a file
#: that is open only for reading.
_IOCTL_KINDS = (0x54, 0x89, 0x52, 0xFF)
#: FICLONE, FICLONERANGE, FS_IOC_GETFLAGS and FS_IOC_FIEMAP.
_FILE_IOCTLS = (0x40049409, 0x4020940D, 0x80086601, 0xC020660B)
_TIOCGPTPEER, _FIOSETOWN, _SIOCSPGRP = 0x5441, 0x8901, 0x8902
_F_SETOWN, _F_SETOWN_EX = 8, 15
_PR_SET_DUMPABLE, _NEW_LISTENER, _FAST_OPEN = 4, 1 << 3, 0x20000000
#: IP_OPTIONS, IPV6_2292PKTOPTIONS and IPV6_RTHDR, which can route a packet through another host.
_ROUTING = ((0, 4), (41, 6), (41, 57))
_KIND = 0xF


def program(supervised: Iterable[str], abi: int) -> bytes:
    """`supervised` are the calls that have a handler. Only native programs can run."""
    rules = [*_exceptions(), *_sockets(), *_processes(abi), *unneeded.RULES, *_ioctls()]
    rules += [(name, NOTIFY) for name in supervised]
    native = {convention: table for convention, table in TABLES.items() if table is NATIVE}
    return compile_rules(rules, native, _NEWEST)


def _exceptions() -> Iterator[Rule]:
    yield from ((name, _REFUSE) for name in _NAMESPACES)
    yield from ((name, _ABSENT) for name in _MISSING)
    yield "clone", ALLOW, equals(0, 0, _NEW_NAMESPACES)
    yield "clone", _REFUSE
    # A listener of the command's own could let its calls go on, once the supervisor has died.
    yield "seccomp", _REFUSE, has(1, _NEW_LISTENER)
    # The supervisor could no longer read this process's arguments.
    yield "prctl", _IGNORE, equals(0, _PR_SET_DUMPABLE), equals(1, 0)
    # These descriptors give no access, and the kernel cannot pass them on.
    yield "open", ALLOW, has(1, os.O_PATH)
    yield "openat", ALLOW, has(2, os.O_PATH)


def _ioctls() -> Iterator[Rule]:
    yield "ioctl", _REFUSE, equals(1, _TIOCGPTPEER)  # C libraries then open the terminal by name
    yield from (("ioctl", ALLOW, equals(1, kind << 8, 0xFF00)) for kind in _IOCTL_KINDS)
    yield from (("ioctl", ALLOW, equals(1, request)) for request in _FILE_IOCTLS)
    yield "ioctl", fail(errno.ENOTTY)


def _sockets() -> Iterator[Rule]:
    stream, datagram, packets = (
        equals(1, kind, _KIND)
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_SEQPACKET)
    )
    unix = equals(0, socket.AF_UNIX)
    for kind in (stream, packets):
        yield "socket", NOTIFY, unix, kind
        yield "socketpair", ALLOW, unix, kind
    yield "socketpair", NOTIFY, unix, datagram
    yield "socketpair", fail(errno.EPROTONOSUPPORT)
    for family in (socket.AF_INET, socket.AF_INET6):
        for kind, protocol in ((stream, socket.IPPROTO_TCP), (datagram, socket.IPPROTO_UDP)):
            yield from (
                ("socket", NOTIFY, equals(0, family), kind, equals(2, each))
                for each in (0, protocol)
            )
        yield "socket", fail(errno.EPROTONOSUPPORT), equals(0, family)
    yield "socket", ALLOW, equals(0, unneeded.AF_NETLINK), equals(2, 0)  # lists the interfaces
    yield "socket", fail(errno.EAFNOSUPPORT)
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # it would connect
        yield name, fail(errno.EOPNOTSUPP), has(flags, _FAST_OPEN)
    for level, option in _ROUTING:
        yield "setsockopt", _REFUSE, equals(1, level), equals(2, option)
    # It would let the command take connections from a server of the user's.
    yield "setsockopt", _IGNORE, equals(1, socket.SOL_SOCKET), equals(2, socket.SO_REUSEPORT)


def _processes(abi: int) -> Iterator[Rule]:
    yield from ((name, ALLOW, equals(0, 0)) for name in processes.SETTINGS)
    yield "rt_sigaction", NOTIFY, equals(0, signal.SIGCHLD)
    yield "rt_sigaction", ALLOW
    if abi >= ABI_SCOPES:
        yield from ((name, ALLOW) for name in processes.SIGNALS)
    else:
        yield "pidfd_send_signal", _ABSENT
        # The owner of a descriptor gets a signal of the command's choice.
        yield "fcntl", NOTIFY, equals(1, _F_SETOWN)
        yield "fcntl", fail(errno.EINVAL), equals(1, _F_SETOWN_EX)
        yield from (("ioctl", _REFUSE, equals(1, each)) for each in (_FIOSETOWN, _SIOCSPGRP))
    yield "fcntl", ALLOW
