"""Finds the secrets that a change would add to the repository."""

import os

from agentrun.delegation.git.object_store import ObjectStore
from agentrun.delegation.phrases import named
from agentrun.redact import Redactor

#: A shorter secret that the repository already contains is a password for development.
_MIN_TOKEN = 16


class LeakFinder:
    """Examines the files of one change."""

    def __init__(self, store: ObjectStore, redactor: Redactor) -> None:
        self._store, self._redactor = store, redactor
        self._in_base: dict[bytes, bool] = {}
        #: For each variable, the paths that have its text, perhaps by chance.
        self._mentions: dict[str, list[str]] = {}
        #: Each redacted path that has gained a secret, followed by the secret's variable.
        self.leaks: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return [
            f"the change contains text from {variable}, which may be chance: {named(paths)}"
            for variable, paths in sorted(self._mentions.items())
        ]

    def check(self, path: str, data: bytes) -> bool:
        """Whether the file's name or content has a secret that it did not have at the base."""
        old, redactor = self._store.entries.get(path), self._redactor
        found = redactor.found(data) | redactor.found(b"" if old else os.fsencode(path))
        before = redactor.found(self._store.blob(old)) if found else {}
        certain: set[str] = set()
        possible: set[str] = set()
        for text in found.keys() - before.keys():
            is_leak = found[text].distinctive and not self._is_public(text)
            (certain if is_leak else possible).add(found[text].variable or "a key or login")
        if certain:
            self.leaks.append(f"{redactor.text(path)} ({', '.join(sorted(certain))})")
        for variable in possible - certain:
            self._mentions.setdefault(variable, []).append(path)
        return bool(certain)

    def _is_public(self, text: bytes) -> bool:
        if len(text) >= _MIN_TOKEN or b"\n" in text:
            return False
        if text not in self._in_base:
            search = ("grep", "--files-with-matches", "--fixed-strings", "-f", "-")
            files = self._store.git.run(
                *search, self._store.base, input=os.fsdecode(text), ok=(0, 1)
            )
            self._in_base[text] = bool(files)
        return self._in_base[text]
