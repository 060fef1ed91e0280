"""Removes known secrets from all that agentrun writes, whether plain or JSON-escaped."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from agentrun._base.secret_values import MIN_LENGTH as MIN_LENGTH
from agentrun._base.secret_values import lines_of, may_be_ordinary
from agentrun._base.text import system_bytes, utf8_bytes

if TYPE_CHECKING:
    from agentrun.events import Event

MARK = "[redacted]"
_SECRET_NAME = re.compile("key|token|secret|passw(or)?d", re.IGNORECASE)
#: Event fields that are never redacted: agentrun sets their values, and programs rely on them.
_FIXED = frozenset(
    {"time", "status", "failure", "reason", "sandbox", "runtime", "usage_source", "env"}
    | {"model_receipt_status", "run_id"}
)
_E = TypeVar("_E", bound="Event")


class Origin(NamedTuple):
    """Where a text that is redacted comes from."""

    #: The variable's name, or nothing for a secret from elsewhere, such as a login.
    variable: str
    #: False if the text could also be written by someone who does not know the secret.
    distinctive: bool


def names_a_secret(variable: str) -> bool:
    """Whether a stored request leaves this variable's value out.

    Keys and batch ids are digests of such requests, so this rule must never change. What is
    redacted is decided by `secrets_of`.
    """
    return bool(_SECRET_NAME.search(variable))


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: tuple[str, ...] = ()
        self._origins: dict[str, Origin] = {}
        self._bytes: dict[bytes, Origin] = {}
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        """Add values, or `Secret`s. Safe to call while other threads redact."""
        origins = dict(self._origins)
        for secret in secrets:
            if len(whole := secret.strip()) < MIN_LENGTH:
                continue
            for text in (whole, *lines_of(whole)):
                # A line with spaces is most likely the JSON or YAML around a key.
                ordinary = may_be_ordinary(text) or (text != whole and " " in text)
                origin = Origin(getattr(secret, "variable", ""), not ordinary)
                escaped = (json.dumps(text, ensure_ascii=flag)[1:-1] for flag in (True, False))
                for form in (text, *escaped):
                    origins[form] = max(origin, origins.get(form, origin))
        self._origins = origins
        self._forms = tuple(sorted(origins, key=len, reverse=True))  # one may contain another
        self._bytes = {
            encode(form): origins[form]
            for form in self._forms
            for encode in (utf8_bytes, system_bytes)
        }

    def __bool__(self) -> bool:
        return bool(self._forms)

    @property
    def forms(self) -> Mapping[bytes, Origin]:
        """Every text that is redacted, in each of its encodings."""
        return self._bytes

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MARK)
        return text

    def data(self, data: bytes) -> bytes:
        for form in self._bytes:
            data = data.replace(form, MARK.encode())
        return data

    def found(self, data: bytes) -> dict[bytes, Origin]:
        """Return the secrets in `data`, each encoded as it is there."""
        return {form: origin for form, origin in self._bytes.items() if form in data}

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
        keep = unfinished_at(data, self._bytes)
        return data[:keep], data[keep:]


def unfinished_at(data: bytes, secrets: Iterable[bytes]) -> int:
    """Where a secret may start that the end of `data` cuts off, or else the length of `data`."""
    keep = len(data)
    for secret in secrets:
        at = data.find(secret[:1], max(0, len(data) - len(secret) + 1), keep)
        while at >= 0 and not secret.startswith(data[at:]):
            at = data.find(secret[:1], at + 1, keep)
        keep = at if at >= 0 else keep
    return keep
