"""Finds processes by their working directory. A name would also match other people's."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def processes_in(folder: Path) -> list[int]:
    return [pid for pid, cwd in _working_directories() if f"{cwd}/".startswith(f"{folder}/")]


def _working_directories() -> Iterator[tuple[int, str]]:
    if sys.platform == "linux":
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):
                yield int(pid), os.readlink(f"/proc/{pid}/cwd")
        return
    listed = subprocess.run(["lsof", "-d", "cwd", "-Fpn"], capture_output=True, check=False)
    owner = 0
    for line in os.fsdecode(listed.stdout).splitlines():
        if line.startswith("p"):
            owner = int(line[1:])
        elif line.startswith("n"):
            yield owner, line[1:]
