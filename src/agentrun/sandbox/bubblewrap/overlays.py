"""Mounts overlays in a user namespace of their own, in which bubblewrap then starts.

bubblewrap's `--overlay` is not used. Versions before 0.11 lack it, and it cannot pass `volatile`,
without which each unmount waits until the host's whole file system is written to disk.
"""

import os
from collections.abc import Sequence

from agentrun._base.paths import which
from agentrun.sandbox.policy import Overlay

# The folders are named by descriptor, since a path may contain a comma or a colon.
_FOLDERS = "lowerdir=/proc/self/fd/7,upperdir=/proc/self/fd/8,workdir=/proc/self/fd/9"
_SCRIPT = (
    'mount=$1; shift; while [ "$1" != -- ]; do '
    f'"$mount" -n -t overlay -o userxattr,volatile,{_FOLDERS} overlay "$2" 7<"$1" 8<"$2" 9<"$3" '
    '>&2 || exit; shift 3; done; shift; exec "$@"'
)


def mounting(overlays: Sequence[Overlay]) -> list[str]:
    """The start of a command line that mounts each overlay on its upper folder."""
    unshare, mount = (which(name, os.defpath) for name in ("unshare", "mount"))
    if not (unshare and mount):
        raise OSError("overlays need unshare and mount")
    argv = [unshare, "--user", "--map-root-user", "--mount", "/bin/sh", "-c", _SCRIPT, "sh", mount]
    for lower, upper, work in overlays:
        os.makedirs(unused := os.path.join(work, os.urandom(6).hex()))  # each serves one mount
        argv += [lower, upper, unused]
    return [*argv, "--"]


def as_caller() -> list[str]:
    """bubblewrap's options that undo what the mounting did to the user id and the environment."""
    return ["--unshare-user", "--uid", str(os.geteuid()), "--gid", str(os.getegid()), "--clearenv"]
