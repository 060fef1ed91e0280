"""Reads the messages of the commits that an agent made. Git is not run, and no link is followed."""

import os
import re
import stat
import zlib

_MAX_COMMITS = 20
_MAX_BYTES = 64 << 10
_MAX_LOG_BYTES = 1 << 20


def head_of(workspace: str) -> str | None:
    """The commit that the workspace's HEAD last moved to."""
    moves = re.findall(rb"(?m)^[0-9a-f]+ ([0-9a-f]{40,64}) ", _read(workspace, "logs/HEAD"))
    return moves[-1].decode() if moves else None


def messages_since(workspace: str, start: str | None) -> list[str]:
    """The messages of the new commits from `start` to HEAD by first parents, the oldest first.

    Only loose objects are read. Those are the workspace's own, since its git never packs by itself.
    """
    messages: list[str] = []
    id = head_of(workspace)
    while id and id != start and len(messages) < _MAX_COMMITS:
        try:
            packed = _read(workspace, f"objects/{id[:2]}/{id[2:]}")
            data = zlib.decompressobj().decompress(packed, _MAX_BYTES)
        except zlib.error:
            break
        if not data.startswith(b"commit "):
            break
        headers, _, message = data.decode(errors="replace").partition("\n\n")
        messages.append(message)
        parent = re.search(r"(?m)^parent ([0-9a-f]{40,64})$", headers)
        id = parent[1] if parent else None
    return messages[::-1]


def _read(workspace: str, name: str) -> bytes:
    path = os.path.join(workspace, ".git", name)
    try:
        if os.path.realpath(path) != path or not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(path, "rb") as file:
            return file.read(_MAX_LOG_BYTES)
    except OSError:
        return b""
