"""Detects when code that should be pure uses a file, clock, socket, process or variable."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_MODULES = ("posix", "time", "_socket", "socket", "select", "_posixsubprocess", "_sqlite3")
_FUNCTIONS = ("open", "print", "input", "datetime.now", "datetime.utcnow", "date.today")
_PURE = ("fspath", "_path_normpath", "_path_splitroot_ex", "strerror", "mktime")
_READS_A_VARIABLE = type(os.environ).__getitem__.__code__


@contextmanager
def watching_for_io() -> Iterator[set[str]]:
    """Yield a set that collects the names of this thread's I/O calls, except those of imports."""
    found: set[str] = set()

    def note(frame: FrameType, event: str, function: Any) -> None:
        if event == "call" and frame.f_code is _READS_A_VARIABLE:
            name = "os.environ"
        elif event == "c_call" and _does_io(function):
            name = function.__qualname__
        else:
            return
        if not _is_importing(frame):
            found.add(name)

    before, collecting = sys.getprofile(), gc.isenabled()
    gc.disable()  # a collection runs others' finalizers and callbacks on this thread
    sys.setprofile(note)
    try:
        yield found
    finally:
        sys.setprofile(before)
        if collecting:
            gc.enable()


def _does_io(function: Any) -> bool:
    name = getattr(function, "__qualname__", "")
    module = getattr(function, "__module__", None) or name.partition(".")[0]
    return name in _FUNCTIONS or (module in _MODULES and name not in _PURE)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
