"""Finds out whether a disk is full, for the errors of programs that do not say so."""

import os
from collections.abc import Iterable
from contextlib import suppress

#: A program that fails removes its temporary files, so a little is free again.
_FEW_BYTES, _FEW_INODES = 1 << 20, 32


def on_full_disk(paths: Iterable[str]) -> str | None:
    """The first of these paths that exists on a writable disk with almost no space or inodes."""
    for path in paths:
        with suppress(OSError):
            disk = os.statvfs(path)
            no_space = disk.f_blocks and disk.f_bavail * disk.f_frsize < _FEW_BYTES
            no_inodes = disk.f_files and disk.f_favail < _FEW_INODES
            if (no_space or no_inodes) and not disk.f_flag & os.ST_RDONLY:
                return path
    return None
