"""Gives the command System V shared memory, semaphores and queues, but none of the host's."""

import contextlib
import errno
from functools import partial

from agentrun.sandbox.landlock.calls import CONTINUE, Call, Handler, c_int
from agentrun.sandbox.landlock.kernel import error, syscall

_PRIVATE, _CREATE, _EXCLUSIVE, _REMOVE = 0, 0o1000, 0o2000, 0
#: For each kind: the index of the flags in its `get` call, and the calls that take its id first.
_KINDS = {
    "shm": (2, ("shmat", "shmctl")),
    "sem": (2, ("semop", "semtimedop", "semctl")),
    "msg": (1, ("msgsnd", "msgrcv", "msgctl")),
}
#: The `ctl` commands that take an index into the kernel's table in place of an id.
_BY_INDEX = {"shm": (13, 15), "sem": (18, 20), "msg": (11, 13)}


class Ipc:
    def __init__(self) -> None:
        self._made: set[tuple[str, int]] = set()

    def handlers(self) -> dict[str, Handler]:
        handlers: dict[str, Handler] = {}
        for kind, (_, uses) in _KINDS.items():
            handlers |= dict.fromkeys(uses, partial(self._use, kind))
            handlers[f"{kind}get"] = partial(self._get, kind)
            handlers[f"{kind}ctl"] = partial(self._control, kind)
        return handlers

    def close(self) -> None:
        """Remove what the command left, which would outlive it."""
        for kind, id in list(self._made):
            with contextlib.suppress(OSError):
                syscall(f"{kind}ctl", id, _REMOVE, _REMOVE, 0)

    def _get(self, kind: str, _: Call, *given: int) -> int:
        args, flags = list(given), _KINDS[kind][0]
        if c_int(args[0]) == _PRIVATE or args[flags] & _CREATE:
            args[flags] |= _EXCLUSIVE
            try:
                self._made.add((kind, id := syscall(f"{kind}get", *args)))
                return id
            except FileExistsError:
                args[flags] = given[flags] & ~_CREATE
                if given[flags] & _EXCLUSIVE:
                    raise
        self._use(kind, _, id := syscall(f"{kind}get", *args))
        return id

    def _control(self, kind: str, call: Call, *args: int) -> int:
        if args[2 if kind == "sem" else 1] & 0xFF in _BY_INDEX[kind]:
            raise error(errno.EACCES)
        return self._use(kind, call, *args)

    def _use(self, kind: str, _: Call, id: int, *__: int) -> int:
        if (kind, c_int(id)) not in self._made:
            raise error(errno.EACCES)
        return CONTINUE
