"""Sends an attempt from a worker to the submitter, as a zip of its files, record and transcripts.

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
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from agentrun._base.locations import make_state_dir
from agentrun.batch.fleet.artifacts import ArtifactError, Artifacts
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.storage import records
from agentrun.errors import Rejected
from agentrun.transcript.store import Store

_RECORD, _ORIGINAL, _TRANSCRIPT = "attempt.json", "original.zip", ".transcript"
_NAME = re.compile(r"\w[\w.-]{0,99}")
_ARCHIVE = re.compile(r"(\d+)-[0-9a-f]+(\.cut)?\.zip")


class AttemptArchives:
    """The archives of one task."""

    def __init__(self, artifacts: Artifacts, id: str, environ: Mapping[str, str]) -> None:
        self._artifacts, self._folder = artifacts, f"tasks/{id}"
        #: A folder for large files that no agent can read.
        self._scratch = make_state_dir(environ)
        self._transcripts = Store(environ)

    def names(self) -> list[str]:
        """The archives' names, ordered by step."""
        found = filter(None, map(_ARCHIVE.fullmatch, self._artifacts.names(self._folder)))
        return [match[0] for match in sorted(found, key=lambda match: int(match[1]))]

    def finished(self, step: int) -> tuple[str, Attempt] | None:
        """The archive and attempt that reached a verdict at this step, if there is one."""
        if name := _final(self.names(), step):
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                return name, self.unpack(name, folder)
        return None

    def before(self, step: int, folder: str) -> list[Attempt]:
        """The attempts of the earlier steps, each unpacked into a subfolder."""
        known = self.names()
        if not all(names := [_final(known, number) for number in range(step)]):
            raise Damaged("the artifact of an earlier attempt is gone")
        return [self.unpack(name, tempfile.mkdtemp(dir=folder)) for name in names]

    def send_original(self, attempt: Attempt) -> None:
        """Upload the attempt that a follow-up continues."""
        if not self._artifacts.has(f"{self._folder}/{_ORIGINAL}"):
            self._upload(_ORIGINAL, attempt)

    def original(self, folder: str) -> Attempt:
        return self.unpack(_ORIGINAL, tempfile.mkdtemp(dir=folder))

    def send(self, step: int, attempt: Attempt) -> str:
        cut = ".cut" if attempt.verdict == "interrupted" else ""
        self._upload(name := f"{step}-{os.urandom(8).hex()}{cut}.zip", attempt)
        return name

    def _upload(self, name: str, attempt: Attempt) -> None:
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip:
                zip.writestr(_RECORD, json.dumps(replace(attempt, workspace=None).to_dict()))
                for path in sorted(Path(attempt.folder).iterdir()):
                    plain = path.is_file() and not path.is_symlink()
                    if plain and _NAME.fullmatch(path.name) and path.name != _RECORD:
                        zip.write(path, path.name)
                for id in (id for credit in attempt.credits for id in credit.run_ids):
                    if self._transcripts.has(id):
                        zip.write(self._transcripts.path(id), f"{id}{_TRANSCRIPT}")
            self._artifacts.put(f"{self._folder}/{name}", file)

    def unpack(self, name: str, folder: str) -> Attempt:
        """Extract an archive into an attempt's empty folder. Raises `Damaged`."""
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            self._artifacts.get(f"{self._folder}/{name}", file)
            try:
                attempt = _extracted(file, folder)
            except (zipfile.BadZipFile, zlib.error, *_MALFORMED) as error:
                raise Damaged(f"the artifact {name} is damaged ({type(error).__name__})") from None
        for path in Path(folder).glob(f"*{_TRANSCRIPT}"):
            with suppress(Rejected):  # the verdict does not depend on it
                self._transcripts.add(path)
            path.unlink()
        records.save_attempt(attempt)
        return attempt


class Damaged(ArtifactError):
    pass


_MALFORMED = (EOFError, ValueError, TypeError, KeyError, AttributeError)


def _final(names: Sequence[str], step: int) -> str:
    return next((name for name in names if name.startswith(f"{step}-") and ".cut." not in name), "")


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
