"""Finds agentrun's own cgroup, and makes it ready to have children with limits.

Under cgroup v2, a cgroup that has processes cannot pass controllers to its children. So if the
cgroup was delegated to agentrun alone, agentrun moves into a child for as long as a run needs it.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from agentrun.runner.limits.process_tree import ProcessTree

CONTROLLERS = ("memory", "pids")
_SUPERVISOR = "agentrun-supervisor"
_lock = threading.Lock()
#: For each cgroup that agentrun has moved out of, the number of runs that depend on that.
_vacated = Counter[str]()


class Parent(NamedTuple):
    folder: str
    version: int


@contextmanager
def own_cgroup(controller: str) -> Iterator[Parent]:
    """A cgroup whose children have this controller. Raises `OSError` if there is none."""
    with _lock:
        parent, is_root = _locate(controller)
        if (above := os.path.dirname(parent.folder)) in _vacated:
            parent = parent._replace(folder=above)
        folder = parent.folder
        if parent.version == 2 and folder not in _vacated:
            _enable(folder, controller, is_root)
        if depends := folder in _vacated:
            _vacated[folder] += 1
    try:
        yield parent
    finally:
        with _lock:
            if depends:
                _vacated[folder] -= 1
                if not _vacated[folder]:
                    del _vacated[folder]
                    _move_back(folder)


def read(folder: str, name: str) -> list[str]:
    """The words in one of a cgroup's files."""
    with open(os.path.join(folder, name), "rb") as file:
        return file.read().decode().split()


def write(folder: str, name: str, value: object) -> None:
    with open(os.path.join(folder, name), "r+b", buffering=0) as file:
        file.write(str(value).encode())


def _locate(controller: str) -> tuple[Parent, bool]:
    """This process's cgroup, and whether that is the root of its namespace."""
    with open("/proc/self/cgroup", "rb") as file:
        rows = [os.fsdecode(line).rstrip("\n").split(":", 2) for line in file]
    paths = {name: path for _, names, path in rows for name in names.split(",")}
    version, path = (1, paths[controller]) if controller in paths else (2, paths.get("", ""))
    with open("/proc/self/mountinfo", "rb") as file:
        mounts = [os.fsdecode(line).split() for line in file]
    for _, _, _, root, point, *_, kind, _, options in mounts:
        has_it = kind == "cgroup" and controller in options.split(",")
        if has_it if version == 1 else kind == "cgroup2":
            folder = os.path.normpath(f"{point}/{path.removeprefix(root)}")
            with suppress(OSError):
                if str(os.getpid()) in read(folder, "cgroup.procs"):
                    return Parent(folder, version), path == "/"
    raise OSError(0, f"no cgroup with the controller {controller} is mounted")


def _enable(folder: str, controller: str, is_root: bool) -> None:
    if controller in read(folder, "cgroup.subtree_control"):
        return
    # systemd would undo the change to another cgroup, and stop the whole unit at an OOM kill.
    if not is_root and not any(name.endswith(".delegate") for name in os.listxattr(folder)):
        raise OSError(0, f"{folder} is not delegated")
    pids = set(map(int, read(folder, "cgroup.procs")))
    if pids - {os.getpid(), *ProcessTree(os.getpid()).scan()}:
        raise OSError(0, f"{folder} has other processes")
    available = [name for name in read(folder, "cgroup.controllers") if name in CONTROLLERS]
    os.mkdir(supervisor := os.path.join(folder, _SUPERVISOR))
    try:
        _move_all(folder, supervisor)
        write(folder, "cgroup.subtree_control", " ".join(f"+{name}" for name in available))
    except OSError:
        _move_back(folder)
        raise
    _vacated[folder] = 0


def _move_back(folder: str) -> None:
    with suppress(OSError):
        enabled = read(folder, "cgroup.subtree_control")
        write(folder, "cgroup.subtree_control", " ".join(f"-{name}" for name in enabled))
        _move_all(supervisor := os.path.join(folder, _SUPERVISOR), folder)
        os.rmdir(supervisor)


def _move_all(source: str, target: str) -> None:
    for _ in range(10):  # another thread may start a process meanwhile
        for pid in read(source, "cgroup.procs"):
            with suppress(ProcessLookupError):
                write(target, "cgroup.procs", pid)
