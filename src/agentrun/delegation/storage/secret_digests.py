"""Lets `gc` recognise the secrets of a killed attempt, without storing them.

A secret is recorded as its length, its first two bytes and a salted hash. The record is in a
subfolder of the attempt, so it is removed with the others when the attempt has a result.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentrun._base.atomic import read_note, write_note
from agentrun._base.secret_values import Secret
from agentrun.delegation.task import JsonRecord
from agentrun.redact import Origin, Redactor

_FILE = "secrets/digests.json"
_START = 2


@dataclass(frozen=True, kw_only=True)
class _Note(JsonRecord):
    salt: str
    #: The start, length, hash and variable of each secret.
    digests: list[tuple[str, int, str, str]]


def save_digests(folder: str, redactor: Redactor) -> None:
    salt = os.urandom(16)
    digests = [
        [form[:_START].hex(), len(form), _digest(salt, form), origin.variable]
        for form, origin in redactor.forms.items()
        if origin.distinctive
    ]
    if digests:
        (path := Path(folder, _FILE)).parent.mkdir(exist_ok=True)
        write_note(path, {"salt": salt.hex(), "digests": digests})


class RecoveringRedactor(Redactor):
    """It learns a recorded secret when `found` is given data that contains it."""

    def __init__(self, folder: Path) -> None:
        """Raises `ValueError` if the record is damaged."""
        super().__init__()
        note = _Note.from_dict(read_note(folder / _FILE) or {"salt": "", "digests": []})
        self._salt, self._digests = bytes.fromhex(note.salt), note.digests

    def found(self, data: bytes) -> dict[bytes, Origin]:
        if secrets := list(self._recognised(data)):
            self.add(secrets)
        return super().found(data)

    def _recognised(self, data: bytes) -> Iterator[Secret]:
        for start, length, digest, variable in self._digests:
            at, prefix = -1, bytes.fromhex(start)
            while (at := data.find(prefix, at + 1)) >= 0:
                if _digest(self._salt, text := data[at : at + length]) == digest:
                    yield Secret(text.decode(errors="surrogateescape"), variable)
                    break


def _digest(salt: bytes, data: bytes) -> str:
    return hashlib.sha256(salt + data).hexdigest()
