"""File locks, which the kernel releases when their process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def release(descriptor: int) -> None:
    """Unlock and close. Closing alone would leave the lock to a fork that shares the descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


@contextmanager
def lockable(folder: str | os.PathLike[str]) -> Iterator[int]:
    """Open a folder for locking. Any lock on the descriptor is released when the block ends."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        release(descriptor)
