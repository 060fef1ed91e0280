"""Removes known secrets from all that agentrun writes, whether plain or JSON-escaped."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from agentrun._base.text import system_bytes, utf8_bytes

if TYPE_CHECKING:
    from agentrun.events import Event

MARK = "[redacted]"
#: A shorter value would match ordinary text.
MIN_LENGTH = 8
_SECRET_NAME = re.compile("key|token|secret|passw(or)?d", re.IGNORECASE)
#: Event fields that are never redacted: agentrun sets their values, and programs rely on them.
_FIXED = frozenset(
    {"time", "status", "failure", "reason", "sandbox", "runtime", "usage_source", "env"}
    | {"model_receipt_status"}
)
_E = TypeVar("_E", bound="Event")


def names_a_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: tuple[str, ...] = ()
        self._bytes: tuple[bytes, ...] = ()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        """Safe to call while other threads redact."""
        forms = set(self._forms)
        for secret in map(str.strip, secrets):
            if len(secret) >= MIN_LENGTH:
                escaped = (json.dumps(secret, ensure_ascii=flag)[1:-1] for flag in (True, False))
                forms.update((secret, *escaped))
        self._forms = tuple(sorted(forms, key=len, reverse=True))  # one may contain another
        encoded = (encode(form) for form in self._forms for encode in (utf8_bytes, system_bytes))
        self._bytes = tuple(dict.fromkeys(encoded))

    def __bool__(self) -> bool:
        return bool(self._forms)

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MARK)
        return text

    def data(self, data: bytes) -> bytes:
        for form in self._bytes:
            data = data.replace(form, MARK.encode())
        return data

    def found(self, data: bytes) -> set[bytes]:
        """Return the secrets in `data`, each encoded as it is there."""
        return {form for form in self._bytes if form in data}

    def value(self, value: Any) -> Any:
        """Redact a JSON value, at any depth."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.value, value))
        return MARK if type(value) is int and str(value) in self._forms else value

    def event(self, event: _E) -> _E:
        if not self._forms:
            return event
        changes = {
            name: clean
            for name, value in vars(event).items()
            if value and name not in _FIXED and (type(value) is not int or name == "output")
            if (clean := self.value(value)) != value
        }
        return replace(event, **changes) if changes else event

    def line(self, line: bytes) -> bytes:
        """Redact one line of output. If it is JSON it stays JSON, however the secret is escaped."""
        if not self._forms or (b"\\" not in line and self.data(line) == line):
            return line
        try:
            value = json.loads(line.decode(errors="replace"))
            clean = self.value(value)
        except (ValueError, RecursionError):
            return self.data(line)
        if clean == value:
            return line
        from agentrun.events import json_line

        return json_line(clean).encode()

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """Redact part of a stream. Returns the safe part, and a rest that may start a secret."""
        data = self.data(data)
        keep = len(data)
        for form in self._bytes:
            at = data.find(form[:1], max(0, len(data) - len(form) + 1), keep)
            while at >= 0 and not form.startswith(data[at:]):
                at = data.find(form[:1], at + 1, keep)
            keep = at if at >= 0 else keep
        return data[:keep], data[keep:]
