"""Sends an attempt from a worker to the submitter, as a zip of its files and its record.

An archive is flat, and its record can name only files in it, so it cannot make the submitter read
or write anywhere else.
"""

import json
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO

from agentrun.batch.fleet.artifacts import ArtifactError, Artifacts
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.storage import records

_RECORD = "attempt.json"
_NAME = re.compile(r"\w[\w.-]{0,99}")
_ARCHIVE = re.compile(r"(\d+)-[0-9a-f]+(\.cut)?\.zip")


class AttemptArchives:
    """The archives of one task. `scratch` is a folder for large files that no agent can read."""

    def __init__(self, artifacts: Artifacts, id: str, scratch: str) -> None:
        self._artifacts, self._folder, self._scratch = artifacts, f"tasks/{id}", scratch

    def names(self) -> list[str]:
        """The archives' names, ordered by step."""
        found = filter(None, map(_ARCHIVE.fullmatch, self._artifacts.names(self._folder)))
        return [match[0] for match in sorted(found, key=lambda match: int(match[1]))]

    def finished(self, step: int) -> tuple[str, Attempt] | None:
        """The archive and attempt that reached a verdict at this step, if there is one."""
        for name in self.names():
            if name.startswith(f"{step}-") and ".cut." not in name:
                with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                    return name, self.unpack(name, folder)
        return None

    def send(self, step: int, attempt: Attempt) -> str:
        cut = ".cut" if attempt.verdict == "interrupted" else ""
        name = f"{step}-{os.urandom(8).hex()}{cut}.zip"
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip:
                zip.writestr(_RECORD, json.dumps(replace(attempt, workspace=None).to_dict()))
                for path in sorted(Path(attempt.folder).iterdir()):
                    plain = path.is_file() and not path.is_symlink()
                    if plain and _NAME.fullmatch(path.name) and path.name != _RECORD:
                        zip.write(path, path.name)
            self._artifacts.put(f"{self._folder}/{name}", file)
        return name

    def unpack(self, name: str, folder: str) -> Attempt:
        """Extract an archive into an attempt's empty folder. Raises `Damaged`."""
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            self._artifacts.get(f"{self._folder}/{name}", file)
            try:
                attempt = _extracted(file, folder)
            except (zipfile.BadZipFile, zlib.error, *_MALFORMED) as error:
                raise Damaged(f"the artifact {name} is damaged ({type(error).__name__})") from None
        records.save_attempt(attempt)
        return attempt


class Damaged(ArtifactError):
    pass


_MALFORMED = (EOFError, ValueError, TypeError, KeyError, AttributeError)


def _extracted(file: IO[bytes], folder: str) -> Attempt:
    with zipfile.ZipFile(file) as zip:
        plain = json.loads(zip.read(_RECORD))
        attempt = replace(Attempt.from_dict(plain), workspace=None).moved_to(folder)
        for name in filter(_NAME.fullmatch, {*zip.namelist()} - {_RECORD}):
            with zip.open(name) as source, open(os.path.join(folder, name), "wb") as target:
                shutil.copyfileobj(source, target)
                target.flush()
                os.fsync(target.fileno())
    logs = (check.log for check in attempt.commands)
    paths = filter(None, (attempt.events, attempt.patch, attempt.bundle, *logs))
    if attempt.folder != folder or any(os.path.dirname(path) != folder for path in paths):
        raise ValueError
    return attempt
