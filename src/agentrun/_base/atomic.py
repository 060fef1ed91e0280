"""Atomic file writes, and small JSON state files. A crash never leaves a partial file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def atomic_write(
    path: Path, *, draft: Path | None = None, mode: int = 0o666, once: bool = False
) -> Iterator[IO[bytes]]:
    """Open a file that appears at `path` only if the block succeeds.

    With `once`, raises `FileExistsError` instead of replacing an existing file.
    """
    draft = draft or path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.link if once else os.replace)(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_note(path: Path, value: object, *, once: bool = False) -> bool:
    """Write a JSON file. With `once`, only the first writer succeeds, and the others get False."""
    try:
        with atomic_write(path, mode=0o600, once=once) as file:
            file.write(json.dumps(value).encode())
    except FileExistsError:
        return False
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return True


def read_note(path: Path) -> Any:
    """Read a JSON file. Returns None if it does not exist."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
