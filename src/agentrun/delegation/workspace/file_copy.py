"""Copies folders with `cp`, which is much faster than Python and shares blocks where it can."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache

from agentrun._base.paths import which

_PATHS_AT_ONCE = 500


def copy_tree(sources: Sequence[str], target: str) -> None:
    """As `cp -a`, which follows no link. Raises `OSError`."""
    for start in range(0, len(sources), _PATHS_AT_ONCE):
        done = _run("cp", "-a", *_cloning(), *sources[start : start + _PATHS_AT_ONCE], target)
        if done.returncode:
            raise OSError(os.fsdecode(done.stderr).partition("\n")[0] or "cp was stopped")


def flush(path: str) -> None:
    """Wait until the file system of this path is written to disk."""
    _run("sync", "-f", path)


@cache
def _cloning() -> list[str]:
    """The option for reflinks. GNU's cp needs it before version 9, and BusyBox's may lack it."""
    if sys.platform == "darwin":
        return ["-c"]
    return ["--reflink=auto"] if b"--reflink" in _run("cp", "--help").stdout else []


def _run(name: str, *args: str) -> subprocess.CompletedProcess[bytes]:
    program = which(name, os.defpath) or which(name, os.environ.get("PATH", "")) or name
    return subprocess.run([program, *args], env={}, capture_output=True)
