"""Applies the resource limits to one command, and notices when it exceeds one.

The command waits on a FIFO until it is in its cgroups, so nothing that it does escapes them. The
sandbox's own processes stay outside: they do not count, and the kernel never kills them instead.
"""

import errno
import os
import select
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Literal, NamedTuple

from agentrun._base.resources import Resource, format_size
from agentrun.options.values import Options
from agentrun.runner.limits.cgroup import Cgroup, new_cgroup
from agentrun.runner.limits.hierarchy import own_cgroup
from agentrun.runner.limits.process_tree import Member, ProcessTree
from agentrun.sandbox.process import Process, Sandbox

_CONTROLLERS: Mapping[Resource, str] = {"memory": "memory", "processes": "pids"}
_FIFO = ".agentrun-start"
_WAIT = 'read -r _ <"$1" || exit; shift; exec "$@"'
_START_S = 60
_POLL_S = 0.05
#: A slow measurement is repeated less often, so that polling takes at most this share of a core.
_POLL_SHARE = 0.2


class Limit(NamedTuple):
    resource: Resource
    most: int
    #: None if the limit is enforced by polling.
    cgroup: Cgroup | None = None

    @property
    def enforced_by(self) -> Literal["cgroup", "polling"]:
        return "cgroup" if self.cgroup else "polling"

    @property
    def flag(self) -> str:
        value = format_size(self.most) if self.resource == "memory" else self.most
        return f"--max-{self.resource} {value}"

    @property
    def message(self) -> str:
        needed = "memory" if self.resource == "memory" else "processes and threads"
        return f"it needed more {needed} than {self.flag}"


class Limiter:
    """Creates the cgroups that can be had. Their removal is added to `cleanup`."""

    def __init__(self, options: Options, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._cgroups: dict[str, Cgroup] = {}
        wanted: dict[Resource, int | None] = {
            "memory": options.max_memory,
            "processes": options.max_processes,
        }
        self.limits = [Limit(r, n, self._cgroup_for(r, n)) for r, n in wanted.items() if n]
        self._tree: ProcessTree | None = None
        self._fifo = ""
        #: The sandbox's own processes.
        self._helpers: set[int] = set()
        #: The processes whose memory was over the limit at the last measurement.
        self._suspects: set[int] = set()
        self._next_poll = 0.0

    def wrap(self, argv: Sequence[str], sandbox: Sandbox, home: str) -> list[str]:
        """A command line that waits for `release`. `home` is the private HOME on the host."""
        self._fifo = os.path.join(home, _FIFO)
        os.mkfifo(self._fifo, 0o600)
        return ["/bin/sh", "-c", _WAIT, "agentrun", os.path.join(sandbox.home, _FIFO), *argv]

    def release(self, process: Process) -> None:
        """Put the waiting command under its limits, and let it start."""
        if (fifo := self._await_reader(process)) is None:
            return
        with open(fifo, "wb", buffering=0) as gate:
            os.unlink(self._fifo)
            monitor, leader = process.pids
            *_, command = leader, *ProcessTree(leader).scan()
            self._tree = ProcessTree(monitor)
            self._helpers = self._tree.scan().keys() - {command}
            for index, limit in enumerate(self.limits):
                try:
                    if limit.cgroup:
                        limit.cgroup.add(command)
                except OSError:
                    self.limits[index] = limit._replace(cgroup=None)
            with suppress(BrokenPipeError):
                gate.write(b"\n")

    def exceeded(self, *, ended: bool = False) -> Limit | None:
        """The limit that the command has exceeded. Call it often, and again once it has ended."""
        for limit in self.limits:
            if limit.cgroup and limit.cgroup.exceeded(limit.resource, limit.most):
                return limit
        polled = [limit for limit in self.limits if not limit.cgroup]
        if ended or not polled or not self._tree or time.monotonic() < self._next_poll:
            return None
        started = time.thread_time()
        found = self._poll(self._tree, polled)
        spent = time.thread_time() - started
        self._next_poll = time.monotonic() + max(_POLL_S, spent / _POLL_SHARE)
        return found

    def _poll(self, tree: ProcessTree, limits: Sequence[Limit]) -> Limit | None:
        members = {pid: each for pid, each in tree.scan().items() if pid not in self._helpers}
        for limit in limits:
            if limit.resource == "memory":
                used = self._memory(tree, members, limit.most)
            else:
                used = sum(member.threads for member in members.values())
            if used > limit.most:
                return limit
        return None

    def _memory(self, tree: ProcessTree, members: Mapping[int, Member], most: int) -> int:
        """A sum counts only if it is too high twice, for the same processes.

        One measurement can count pages twice: of a child between vfork and exec, or of processes
        that exit while they are read.
        """
        sizes = [member.memory for member in members.values()]
        suspects, self._suspects = self._suspects & members.keys(), set()
        if sum(sizes) > most and tree.exact_memory(members) > most:
            self._suspects = set(members)
            return max(*sizes, tree.exact_memory(suspects))
        return 0

    def _cgroup_for(self, resource: Resource, most: int) -> Cgroup | None:
        """Under cgroup v2 both limits share one cgroup, since a process can be in only one."""
        with suppress(OSError):
            parent = self._cleanup.enter_context(own_cgroup(_CONTROLLERS[resource]))
            if parent.folder not in self._cgroups:
                self._cgroups[parent.folder] = self._cleanup.enter_context(new_cgroup(parent))
            self._cgroups[parent.folder].limit(resource, most)
            return self._cgroups[parent.folder]
        return None

    def _await_reader(self, process: Process) -> int | None:
        """Open the FIFO once the command has. None if the sandbox ends first."""
        ending = select.poll()
        ending.register(process.line, select.POLLIN)
        deadline = time.monotonic() + _START_S
        while True:
            try:
                return os.open(self._fifo, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO or time.monotonic() > deadline:
                    raise
            if ending.poll(1) and process.ended():
                return None
