"""Removes the real key from responses to the agent, because servers quote it in their errors."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping
from urllib.parse import quote

from agentrun.redact import unfinished_at

_MASK = b"[redacted]"
_SHORTEST = 4
# Local servers use a word such as `lm-studio` as a key, and a model may well write that word.
_SHORTEST_IN_ANSWERS = 20


class Scrubber:
    """Masks secrets in one response."""

    def __init__(self, *secrets: str) -> None:
        self._forms = _forms(secrets, _SHORTEST)
        self._in_answers = _forms(secrets, _SHORTEST_IN_ANSWERS)
        #: The bytes that `chunk` has kept back. They follow the last chunk.
        self.held = b""

    def __bool__(self) -> bool:
        return bool(self._in_answers)

    def error(self, body: bytes) -> bytes:
        return _masked(body, self._forms)

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: self.error(value.encode("latin-1")).decode("latin-1")
            for name, value in headers.items()
            if not any(form.lower() in name.encode() for form in self._in_answers)
        }

    def chunk(self, chunk: bytes) -> bytes:
        """Mask a chunk of a stream. A suffix that may start the key is kept for the next chunk."""
        if not self._in_answers:
            return chunk
        data = _masked(self.held + chunk, self._in_answers)
        cut = unfinished_at(data, self._in_answers)
        self.held = data[cut:]
        return data[:cut]

    async def stream(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Mask a whole stream. If it breaks off, what `chunk` has kept back is dropped."""
        async for chunk in body:
            yield self.chunk(chunk)
        yield self.held


def _forms(secrets: Iterable[str], shortest: int) -> list[bytes]:
    """The ways in which a server may quote the secrets. One may contain another, so long first."""
    forms: set[str] = set()
    for secret in (secret for secret in secrets if len(secret) >= shortest):
        quoted = json.dumps(secret)[1:-1]
        forms |= {secret, quoted, quoted.replace("/", "\\/"), quote(secret, safe="")}
    return sorted((form.encode() for form in forms), key=len, reverse=True)


def _masked(data: bytes, forms: list[bytes]) -> bytes:
    for form in forms:
        data = data.replace(form, _MASK)
    return data
