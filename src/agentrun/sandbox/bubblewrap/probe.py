"""Finds out whether bubblewrap can start, before a run is planned for it.

A trial takes as long as a start. So a success is remembered, together with all that could change
the answer. A failure is quick, and is not remembered.
"""

import contextlib
import os

from agentrun._base.text import system_bytes

_SETTINGS = (
    *("sys/kernel/random/boot_id", "sys/kernel/apparmor_restrict_unprivileged_userns"),
    *("sys/kernel/unprivileged_userns_clone", "sys/user/max_user_namespaces", "self/attr/current"),
)
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_RESTRICTIONS = (b"Uid", b"CapEff", b"CapBnd", b"NoNewPrivs", b"Seccomp")


class Record:
    """A file in the state dir that describes the last situation in which bwrap started."""

    def __init__(self, state_dir: str, program: str, *, overlays: bool = False) -> None:
        name = "bubblewrap-starts-with-overlays" if overlays else "bubblewrap-starts"
        self._path = os.path.join(state_dir, name)
        self._situation = _situation(program)

    def matches(self) -> bool:
        return _read(self._path) == self._situation

    def save(self) -> None:
        self.forget()
        with (
            contextlib.suppress(OSError),
            open(os.open(self._path, _NEW_FILE, 0o600), "wb") as file,
        ):
            file.write(self._situation)

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)


def _situation(program: str) -> bytes:
    facts = [system_bytes(program), b"%d" % os.stat(program).st_ctime_ns]
    facts += [_read(f"/proc/{name}").strip(b"\0\n") for name in _SETTINGS]
    facts += [
        row for row in _read("/proc/self/status").split(b"\n") if row.startswith(_RESTRICTIONS)
    ]
    with contextlib.suppress(OSError):
        facts += [os.readlink(b"/proc/self/ns/" + kind) for kind in (b"user", b"mnt")]
    return b" ".join(facts)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""
