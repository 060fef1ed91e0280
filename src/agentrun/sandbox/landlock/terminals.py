"""Lets the command use the pseudo-terminals that it creates, and none of the user's."""

import errno
import fcntl
import os
import struct

from agentrun.sandbox.landlock.calls import Call
from agentrun.sandbox.landlock.kernel import error
from agentrun.sandbox.landlock.resolve import Found

MASTERS = ("/dev/ptmx", "/dev/pts/ptmx")
_GET_NUMBER = 0x80045430


class Terminals:
    def __init__(self) -> None:
        #: By device number. One is unlinked when its master closes, and the number is reused.
        self._made: dict[int, Found] = {}

    def add(self, master: int) -> None:
        (number,) = struct.unpack("I", fcntl.ioctl(master, _GET_NUMBER, bytes(4)))
        terminal = Found(os.open(f"/dev/pts/{number}", os.O_PATH))
        self._made[os.fstat(terminal.descriptor).st_rdev] = terminal

    def own(self, device: int) -> Found | None:
        terminal = self._made.get(device)
        return terminal if terminal and os.fstat(terminal.descriptor).st_nlink else None

    def controlling(self, call: Call) -> Found:
        """What /dev/tty is for the caller."""
        with open(f"/proc/{call.thread}/stat", "rb") as file:
            device = int(file.read().rpartition(b")")[2].split()[4])
        if not (terminal := self.own(device)):
            raise error(errno.ENXIO)
        return terminal
