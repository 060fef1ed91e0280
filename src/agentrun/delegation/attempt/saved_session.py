"""Keeps an attempt's session in its folder, so that a later attempt can resume it.

    session.zip/index.json     format, id, and the folder that the agent worked in
    session.zip/sessions/      a session dir; left out if the user named one

A session cannot be redacted without breaking it, so one that contains a secret is not kept.
"""

import json
import os
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentrun._base.atomic import atomic_write
from agentrun._base.text import MIB
from agentrun.redact import Redactor

FORMAT = 1
MAX_BYTES = 256 * MIB
SESSIONS = "sessions"
_FILE, _INDEX = "session.zip", "index.json"


class SavedSession(NamedTuple):
    id: str
    cwd: str


def keep_session(folder: str, session: SavedSession, redactor: Redactor) -> None:
    """Does nothing if the session is too large, contains a secret, or cannot be written."""
    files = sorted(path for path in Path(folder, SESSIONS).rglob("*") if path.is_file())
    with (
        suppress(OSError, ValueError),
        atomic_write(Path(folder, _FILE), mode=0o600) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip,
    ):
        if sum(path.stat().st_size for path in files) > MAX_BYTES:
            raise ValueError("too large")
        zip.writestr(_INDEX, json.dumps({"format": FORMAT, **session._asdict()}))
        for path in files:
            data = path.read_bytes()
            if redactor and redactor.found(_unpacked(path, data)):
                raise ValueError("it contains a secret")
            zip.writestr(str(path.relative_to(folder)), data)


def restore_session(source: str, folder: str) -> SavedSession | None:
    """Copy the session of the attempt in `source` into `folder`. None if it has none to read."""
    damaged = (OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)
    with suppress(*damaged), zipfile.ZipFile(os.path.join(source, _FILE)) as zip:
        index = json.loads(zip.read(_INDEX))
        entries = [each for each in zip.infolist() if each.filename.startswith(f"{SESSIONS}/")]
        if index["format"] <= FORMAT and sum(each.file_size for each in entries) <= MAX_BYTES:
            os.mkdir(os.path.join(folder, SESSIONS), 0o700)
            zip.extractall(folder, entries)
            return SavedSession(str(index["id"]), str(index["cwd"]))
    return None


def _unpacked(path: Path, data: bytes) -> bytes:
    """A CLI may compress its session."""
    if path.suffix not in (".zst", ".zstd"):
        return data
    import zstandard

    try:
        reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
        unpacked = reader.read(MAX_BYTES + 1)
    except zstandard.ZstdError:
        raise ValueError("it cannot be searched") from None
    if len(unpacked) > MAX_BYTES:
        raise ValueError("too large")
    return unpacked
