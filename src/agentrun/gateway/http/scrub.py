"""Removes the real key from responses to the agent, because servers quote it in their errors."""

import json
from collections.abc import Mapping
from urllib.parse import quote

_MASK = b"[redacted]"
_SHORTEST = 4
# Local servers use a word such as `lm-studio` as a key, and a model may well write that word.
_SHORTEST_IN_ANSWERS = 20


class Scrubber:
    """Masks the key in one response."""

    def __init__(self, secret: str) -> None:
        quoted = json.dumps(secret)[1:-1]
        forms = dict.fromkeys((secret, quoted, quoted.replace("/", "\\/"), quote(secret, safe="")))
        self._forms = [form.encode() for form in forms if len(secret) >= _SHORTEST]
        self._in_answers = self._forms if len(secret) >= _SHORTEST_IN_ANSWERS else []
        #: The bytes that `chunk` has kept back. They follow the last chunk.
        self.held = b""

    def error(self, body: bytes) -> bytes:
        for form in self._forms:
            body = body.replace(form, _MASK)
        return body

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
        data = self.error(self.held + chunk)
        cut = min(_start_at_end(data, form) for form in self._forms)
        self.held = data[cut:]
        return data[:cut]


def _start_at_end(data: bytes, form: bytes) -> int:
    """The index of the longest suffix of `data` that is a prefix of `form`."""
    if data[-1:] in form:
        for start in range(max(0, len(data) - len(form) + 1), len(data)):
            if data[start] == form[0] and form.startswith(data[start:]):
                return start
    return len(data)
