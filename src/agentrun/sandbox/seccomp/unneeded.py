"""The system calls that no coding tool needs. Each is a common way to attack the kernel, or leads
to something that namespaces do not separate. Debuggers and nested sandboxes keep theirs."""

import errno
import socket

from agentrun.sandbox.seccomp.program import ALLOW, Rule, equals, fail

_REFUSED = (
    *("add_key", "keyctl", "request_key", "bpf", "perf_event_open", "userfaultfd"),
    *("open_by_handle_at", "fanotify_init", "syslog", "uselib", "ioperm", "iopl", "vhangup"),
    *("init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot"),
    *("acct", "quotactl", "quotactl_fd", "swapon", "swapoff"),
    *("settimeofday", "clock_settime"),
)
#: Their operations bypass seccomp. Programs fall back to plain calls when these do not exist.
_IO_URING = ("io_uring_setup", "io_uring_enter", "io_uring_register")
#: TIOCSTI and TIOCLINUX, which type into a terminal.
_TYPING = (0x5412, 0x541C)
AF_NETLINK = 16
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, AF_NETLINK)
_SYS_SOCKET = 1

RULES: list[Rule] = [
    *((name, fail(errno.EPERM)) for name in _REFUSED),
    *((name, fail(errno.ENOSYS)) for name in _IO_URING),
    *(("ioctl", fail(errno.EPERM), equals(1, request)) for request in _TYPING),
    *(("socket", ALLOW, equals(0, family)) for family in _FAMILIES),
    ("socket", fail(errno.EAFNOSUPPORT)),
    ("socketpair", ALLOW, equals(0, socket.AF_UNIX)),
    ("socketpair", fail(errno.EAFNOSUPPORT)),
    # 32-bit x86 passes the family in memory here, which a filter cannot read.
    ("socketcall", fail(errno.EAFNOSUPPORT), equals(0, _SYS_SOCKET)),
]
