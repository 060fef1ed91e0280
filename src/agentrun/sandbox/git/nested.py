"""Finds repositories inside a work tree. The host's `git status` enters those in the index.

Those that exist before a run are read-only in it. A mount cannot stop an agent from making a new
one and adding it, so files there that could run a program are renamed after the agent exits.
"""

import contextlib
import os
from collections.abc import Callable, Iterator

from agentrun.sandbox.process import output_of

_GITLINK = b"\x00\x00\xe0\x00"  # its mode, as stored in an index
_MAX_SCAN = 256 << 20
#: The entries of a git dir that make git run a program, or point to others that do.
ACTIVE = ("config", "config.worktree", "commondir", "hooks")


def nested_git_entries(top: str, find_git: Callable[[], str | None]) -> Iterator[str]:
    """The `.git` of each repository that the host's git would enter from `top`, at any depth.

    Each is yielded before git runs in it, so that the caller can make it safe first.
    """
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        for name in _gitlinks(git_dir_of(folder), find_git):
            inner = os.path.join(folder, name)
            if os.path.realpath(inner) == inner and os.path.lexists(f"{inner}/.git"):
                yield f"{inner}/.git"
                waiting.append(inner)


def git_dir_of(folder: str) -> str:
    dot_git = os.path.join(folder, ".git")
    pointer = os.fsdecode(read_start(dot_git, 4096)).replace("\0", "")
    return os.path.realpath(os.path.join(folder, pointer.removeprefix("gitdir:").strip() or ".git"))


def may_be_tracked(path: str, top: str) -> bool:
    """Whether the index of the work tree `top` has this file. No git runs, so true if unsure."""
    name = os.fsencode(os.path.relpath(path, top))
    # A name follows its length, or else the extended flags, and ends with a NUL.
    entries = [bytes([before]) + name + b"\0" for before in (len(name) & 0xFF, 0)]
    return any(
        data[7:8] == b"\4" or len(data) == _MAX_SCAN or any(entry in data for entry in entries)
        for data in _indexes(git_dir_of(top))  # version 4 compresses its names
    )


def set_aside(path: str) -> str | None:
    """Rename a path so that git ignores it. Return the new name, or None if it does not exist."""
    if not os.path.lexists(path):
        return None
    folder = os.path.dirname(path)
    with contextlib.suppress(OSError):
        os.chmod(folder, os.stat(folder).st_mode | 0o700)
    os.rename(path, aside := f"{path}.untrusted-{os.urandom(3).hex()}")
    return aside


def _gitlinks(git_dir: str, find_git: Callable[[], str | None]) -> list[str]:
    """The gitlinks in the index. Most have none, which a byte search shows without running git."""
    suspect = any(_GITLINK in data or len(data) == _MAX_SCAN for data in _indexes(git_dir))
    if not suspect or not (git := find_git()):
        return []
    listing = ["-C", git_dir, "--git-dir=.", "--work-tree=.", "-c", "core.fsmonitor="]
    listing += ["ls-files", "--stage", "-z"]
    rows = output_of([git, *listing], {"GIT_CONFIG_NOSYSTEM": "1"}).split(b"\0")
    return sorted({os.fsdecode(r.partition(b"\t")[2]) for r in rows if r.startswith(b"160000 ")})


def _indexes(git_dir: str) -> list[bytes]:
    try:
        names = [n for n in os.listdir(git_dir) if n == "index" or n.startswith("sharedindex.")]
    except OSError:
        names = ["index"]
    return [read_start(os.path.join(git_dir, name), _MAX_SCAN) for name in names]


def read_start(path: str, limit: int = 1 << 20) -> bytes:
    """The first bytes of a regular file. Empty for anything else, or if it cannot be read."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(min(limit, os.fstat(file.fileno()).st_size))
    return b""
