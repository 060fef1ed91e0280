"""Receives the command's suspended system calls from seccomp, and answers them."""

import contextlib
import ctypes
import errno
import fcntl
import os
import struct
import threading
from collections.abc import Callable, Mapping

from agentrun.sandbox.landlock.kernel import error, syscall
from agentrun.sandbox.seccomp.numbers import NATIVE

_RECEIVE, _SEND, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_REQUEST, _RESPONSE = struct.Struct("QIIiIQ6q"), struct.Struct("QqiI")
_NEW_FD, _SPAN = struct.Struct("QIIII"), struct.Struct("qQ")
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_AND_ANSWER = 2
_PATH_MAX = 4096
_CALLER_GONE = contextlib.suppress(OSError)

#: A handler's result that lets the kernel make the call. The caller can change its memory and its
#: descriptors before that, so a check may rely only on numbers that are passed directly.
CONTINUE = -1
#: Takes the call and its six arguments. Returns its result, or None if it has been answered.
Handler = Callable[..., int | None]


def install_filter(program: bytes) -> int:
    """Filter this process. Return the descriptor on which its calls can be received."""
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)


def c_int(argument: int) -> int:
    """An argument of type int. The upper half of its register is undefined."""
    return (argument + 0x80000000 & 0xFFFFFFFF) - 0x80000000


class Call:
    """One suspended call.

    Its thread may die and its id be reused. That is harmless: Landlock lets the supervisor look
    only into processes of this sandbox.
    """

    __slots__ = ("_id", "_listener", "thread")
    _buffer = ctypes.create_string_buffer(1 << 16)  # only the serving thread uses it
    _address, _view = ctypes.addressof(_buffer), memoryview(_buffer)

    def __init__(self, listener: int, id: int, thread: int) -> None:
        self._listener = listener
        self._id = id
        self.thread = thread

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= size <= len(self._buffer):
            raise error(errno.EINVAL)
        if self._copy("process_vm_readv", address, size) != size:
            raise error(errno.EFAULT)
        return bytes(self._view[:size])

    def write(self, address: int, data: bytes) -> None:
        self._buffer.raw = data
        self._copy("process_vm_writev", address, len(data))

    def text(self, address: int) -> bytes:
        """Read a path or a name. The copy stops early at the end of the caller's memory."""
        for size in (256, _PATH_MAX):
            count = self._copy("process_vm_readv", address, size)
            text, end, _ = bytes(self._view[:count]).partition(b"\0")
            if end:
                return text
        raise error(errno.ENAMETOOLONG)

    def status(self, field: bytes, base: int = 10) -> int:
        """A number from the top of the caller's /proc/PID/status."""
        file = os.open(f"/proc/{self.thread}/status", os.O_RDONLY)
        try:
            return int(os.read(file, 512).partition(b"\n%b:" % field)[2].split(None, 1)[0], base)
        finally:
            os.close(file)

    def add(self, descriptor: int, flags: int, how: int = 0) -> int:
        """Give the caller a copy of the descriptor. Of `flags`, only O_CLOEXEC counts."""
        request = bytearray(_NEW_FD.pack(self._id, how, descriptor, 0, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self._listener, _ADD_FD, request))

    def hand_over(self, descriptor: int, flags: int) -> int | None:
        """Move a file to the caller, as the result of its call."""
        try:
            if flags & os.O_ACCMODE:  # close ours first: a program that is open cannot be run
                return self.add(descriptor, flags)
            self.add(descriptor, flags, _AND_ANSWER)
            return None
        finally:
            os.close(descriptor)

    def answer(self, handler: Handler, *args: object) -> None:
        try:
            if (result := handler(*args)) is None:
                return
            fields = (0, 0, 1) if result == CONTINUE else (result, 0, 0)
        except OSError as failure:
            fields = (0, -(failure.errno or errno.EIO), 0)
        except Exception:  # arguments that Python cannot represent must not end the supervisor
            fields = (0, -errno.EINVAL, 0)
        with _CALLER_GONE:
            fcntl.ioctl(self._listener, _SEND, _RESPONSE.pack(self._id, *fields))

    def answer_later(self, handler: Handler) -> None:
        """Run a handler that may block on a thread of its own."""
        threading.Thread(target=self.answer, args=(handler,), daemon=True).start()

    def _copy(self, direction: str, address: int, size: int) -> int:
        ours, theirs = _SPAN.pack(self._address, size), _SPAN.pack(address, size)
        return syscall(direction, self.thread, ours, 1, theirs, 1, 0)


def serve(listener: int, handlers: Mapping[str, Handler]) -> None:
    """Answer calls one at a time, so that no other call comes between a check and its act."""
    numbered = {NATIVE[name]: handler for name, handler in handlers.items() if name in NATIVE}
    with contextlib.suppress(OSError):  # from Linux 6.6: switch to the supervisor on the same core
        fcntl.ioctl(listener, _SET_FLAGS, 1)
    while True:
        request = bytearray(_REQUEST.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, request)
        except (FileNotFoundError, InterruptedError):  # the caller was interrupted or has died
            continue
        id, thread, _, number, _, _, *args = _REQUEST.unpack(request)
        call = Call(listener, id, thread)
        call.answer(numbered[number], call, *args)
