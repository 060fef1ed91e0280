"""Renders a policy as bubblewrap's mount arguments."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from agentrun._base.paths import within
from agentrun.sandbox.policy import BLOCKED, Access, Policy

# Fixed, so that a session's files name the same HOME when it is resumed.
HOME = "/run/agentrun/home"
TMP = "/tmp"


def mounts(policy: Policy, unreadable: str) -> list[str]:
    """The mount arguments. `unreadable` is an empty file of mode 0, mounted over denied files."""
    root = "--bind" if policy.access("/") is Access.WRITABLE else "--ro-bind"
    args = [root, "/", "/", "--proc", "/proc", "--dev", "/dev"]
    args += ["--tmpfs", "/run", "--bind", policy.home, HOME, "--bind", policy.tmp, TMP]
    sealed = ["/run"]  # made read-only last, once the mount points in them exist
    sockets = dict.fromkeys(_exposed_sockets(policy), Access.DENIED)
    copies = dict(policy.replaced)
    rules = dict.fromkeys(policy.pinned, Access.WRITABLE) | sockets | policy.rules
    rules |= dict.fromkeys(copies, Access.DENIED)
    for path, access in sorted(rules.items()):
        if path == "/" or not os.path.exists(path) or _is_redundant(policy, path, access):
            continue
        for target in _targets(policy, path):
            if access is Access.WRITABLE:
                args += ["--bind", path, target]
            elif access not in BLOCKED:
                args += ["--ro-bind", path, target]
            elif not os.path.isdir(path):
                args += ["--ro-bind", copies.get(path, unreadable), target]
            elif access is Access.HIDDEN:
                args += ["--perms", "1777", "--tmpfs", target]
                sealed += [] if os.stat(path).st_mode & stat.S_IWOTH else [target]  # no temp dir
            else:
                args += ["--perms", "0555" if policy.reopens(path) else "0000", "--tmpfs", target]
                sealed.append(target)
    for old, new in policy.mounts.moved:
        if policy.inherited(old) in BLOCKED:
            args += ["--symlink", new, old]
    for path in policy.links:
        if policy.access(path) is Access.HIDDEN:
            args += ["--symlink", os.readlink(path), path]
    for path in sealed:
        if policy.rules.get(path) is not Access.WRITABLE:
            args += ["--remount-ro", path]
    return args


def _targets(policy: Policy, path: str) -> list[str]:
    """Where a rule applies. A moved folder's old path becomes a link, unless its parent shows."""
    for old, _ in policy.mounts.moved:
        if within(path, old):
            new = policy.mounts.inside(path)
            return [new] if policy.inherited(old) in BLOCKED else [new, path]
    return [path]


def _is_redundant(policy: Policy, path: str, access: Access) -> bool:
    inherited = policy.inherited(path)
    if access in BLOCKED:
        return inherited in BLOCKED or (access is Access.HIDDEN and path in ("/run", TMP))
    return access is inherited is Access.READABLE


def _exposed_sockets(policy: Policy) -> Iterator[str]:
    """The host's Unix sockets to mask, since a read-only mount does not stop a connection.

    One in the project, or named by a rule, stays usable.
    """
    rows = []
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        rows = [row.rstrip(b"\n").split(None, 7) for row in table]
    for name in {row[7] for row in rows if len(row) == 8 and row[7].startswith(b"/")}:
        path = os.path.realpath(os.fsdecode(name))
        if path not in policy.rules and policy.access(path) is Access.READABLE:
            with suppress(OSError):
                if stat.S_ISSOCK(os.lstat(path).st_mode):
                    yield path
