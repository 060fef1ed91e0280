"""Runs a program as on a restricted machine: `restricted.py namespaces,landlock PROGRAM ARG...`.

A seccomp filter refuses the named features for that process tree alone. `namespaces` refuses what
Docker's default profile does of them, with mounts and pidfd_getfd.
"""

import ctypes
import errno
import os
import signal
import struct
import sys

from agentrun.sandbox.seccomp.numbers import TABLES
from agentrun.sandbox.seccomp.program import ALLOW, compile_rules, equals, fail

FEATURES = {
    "namespaces": [
        *((name, fail(errno.EPERM)) for name in ("unshare", "setns", "mount", "pidfd_getfd")),
        ("clone3", fail(errno.ENOSYS)),
        ("clone", ALLOW, equals(0, 0, 0x7E020000)),
        ("clone", fail(errno.EPERM)),
    ],
    "landlock": [("landlock_create_ruleset", fail(errno.ENOSYS))],
    "reading-memory": [("process_vm_readv", fail(errno.EPERM))],
}


def without(*features):
    """The words to put before a command."""
    return [sys.executable, __file__, ",".join(features)]


def main():
    rules = [rule for name in sys.argv[1].split(",") for rule in FEATURES[name]]
    tables = {convention: table | {"pidfd_getfd": 438} for convention, table in TABLES.items()}
    program = ctypes.create_string_buffer(compile_rules(rules, tables))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(program))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, header, 0, 0) == 0  # no new privileges
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main()
