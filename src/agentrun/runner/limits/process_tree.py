"""Finds and measures the descendants of a process."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agentrun.errors import is_shortage
from agentrun.sandbox.process import output_of

_LINUX = sys.platform == "linux"


class Member(NamedTuple):
    parent: int
    threads: int
    #: Its memory in bytes. Pages that it shares with other processes count in full.
    memory: int


class ProcessTree:
    def __init__(self, root: int, *, use_proc: bool = _LINUX) -> None:
        self._root = root
        self._use_proc = use_proc
        self._members: dict[int, Member] = {}
        #: Processes that are known to be outside the tree, and so need not be read again.
        self._outsiders: set[int] = set()

    def scan(self) -> dict[int, Member]:
        """The root's descendants, parents first. One that has lost its parent stays a member."""
        table = self._read_proc() if self._use_proc else _read_ps()
        known = [pid for pid in self._members if pid in table]
        self._members = {pid: table[pid] for pid in (*known, *_below([self._root, *known], table))}
        # A process whose parent ended during the scan is in neither set, and is read again.
        self._outsiders.update(_below([0, *self._outsiders], table, stop=self._root))
        self._outsiders -= self._members.keys()
        return self._members

    def exact_memory(self, pids: Iterable[int]) -> int:
        """The memory of these members, with each shared page counted once. It is slow."""
        return sum(map(self._exact_memory, pids))

    def _exact_memory(self, pid: int) -> int:
        if not self._use_proc:
            return self._members[pid].memory
        rollup = _numbers(f"/proc/{pid}/smaps_rollup")
        if b"Pss_Anon" not in rollup:  # it hides that file, or has ended since the scan
            return _status_memory(_numbers(f"/proc/{pid}/status"))
        return sum(rollup[name] for name in (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")) << 10

    def _read_proc(self) -> dict[int, Member]:
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._outsiders &= pids
        table = {}
        for pid in pids - self._outsiders:
            if status := _numbers(f"/proc/{pid}/status"):
                table[pid] = Member(status[b"PPid"], status[b"Threads"], _status_memory(status))
        return table


def _below(roots: list[int], table: Mapping[int, Member], stop: int | None = None) -> list[int]:
    """The descendants of `roots`, parents first, without `stop` and its own descendants."""
    children = defaultdict(list)
    for pid, member in table.items():
        if pid != stop:
            children[member.parent].append(pid)
    found = list(roots)
    for pid in found:
        found += children.pop(pid, ())
    return found[len(roots) :]


def _status_memory(status: Mapping[bytes, int]) -> int:
    """Mapped files are left out: the kernel can drop those pages, as it does in a cgroup."""
    return sum(status.get(name, 0) for name in (b"RssAnon", b"RssShmem", b"VmSwap")) << 10


def _numbers(path: str) -> dict[bytes, int]:
    """The lines of the form `Name: 12 kB` in a file of /proc. Empty if the process is gone."""
    try:
        with open(path, "rb") as file:
            rows = [line.split() for line in file.read().split(b"\n")]
    except OSError as error:
        if is_shortage(error):
            raise
        return {}
    return {row[0].rstrip(b":"): int(row[1]) for row in rows if row[1:] and row[1].isdigit()}


def _read_ps() -> dict[int, Member]:
    """Without /proc, a process counts as one thread, and its memory is all that is resident."""
    output = output_of(["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="], {})
    if not output:
        raise OSError(0, "/bin/ps lists no process, so the resource limits cannot be enforced")
    rows = (map(int, line.split()) for line in output.splitlines())
    return {pid: Member(parent, 1, kib << 10) for pid, parent, kib in rows if pid}
