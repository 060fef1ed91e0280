"""Secrets that stay outside the sandbox, and the placeholders that stand for them. No I/O."""

import base64
import binascii
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import quote

from agentrun.network.rules import LOCALHOST, Rule
from agentrun.redact import unfinished_at

if TYPE_CHECKING:
    from agentrun.network.authority import Identity

_BASIC = re.compile(rb"basic +([A-Za-z0-9+/]+=*)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class HostSecret:
    """A value that the proxy sends to one host, in place of its placeholder."""

    #: What messages call it: a variable, or an MCP server's header.
    name: str
    rule: Rule
    value: bytes = field(repr=False)
    placeholder: bytes
    #: Whether it is removed from answers. If so, its placeholder has the same length.
    masked: bool = True
    #: Whether the user chose to send it to this host without TLS.
    plain_http: bool = False

    def is_for(self, host: str) -> bool:
        """`NAME.localhost` shares a port with other names, but may be another site."""
        return host == self.rule.host or {host, self.rule.host} <= LOCALHOST


@dataclass(frozen=True)
class Interception:
    """The secrets of one run, and the certificate with which the proxy answers for their hosts."""

    secrets: Sequence[HostSecret] = ()
    identity: "Identity | None" = None

    def at(self, host: str, port: int) -> list[HostSecret]:
        return [secret for secret in self.secrets if secret.rule.grant(host, port)]


class Mask:
    """Replaces values with their placeholders, in the usual encodings. Lengths do not change.

    `exact` are further replacements. One instance serves one stream.
    """

    def __init__(
        self, secrets: Iterable[HostSecret], exact: Mapping[bytes, bytes] | None = None
    ) -> None:
        pairs = (
            (form, stand_in.ljust(len(form), b"*"))
            for secret in secrets
            if secret.masked
            for form, stand_in in zip(
                _encodings(secret.value), _encodings(secret.placeholder), strict=True
            )
        )
        self._replacements = dict(pairs) | dict(exact or {})
        longest_first = sorted(self._replacements, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))
        self._held = b""

    def __bool__(self) -> bool:
        return bool(self._replacements)

    def whole(self, data: bytes) -> bytes:
        return self._replace(data, len(data))

    def chunk(self, chunk: bytes) -> bytes:
        """Mask the next part of the stream. An end that may start a value is kept for later."""
        data = self._held + chunk
        done = self._replace(data, unfinished_at(data, self._replacements))
        self._held = data[len(done) :]
        return done

    def rest(self) -> bytes:
        """What is left at the end of the stream."""
        return self.whole(self._held)

    def _replace(self, data: bytes, end: int) -> bytes:
        """Mask `data` up to `end`, or up to the end of a value that starts before it."""
        pieces, position = [], 0
        if any(form in data for form in self._replacements):  # much faster than the pattern
            for found in self._pattern.finditer(data):
                if found.start() >= end:
                    break
                pieces += [data[position : found.start()], self._replacements[found[0]]]
                position = found.end()
        return b"".join([*pieces, data[position:end]])


def put_values(header: bytes, secrets: Sequence[HostSecret]) -> bytes:
    """A header's value with each placeholder replaced, also inside Basic credentials."""
    if (swapped := _swap(header, secrets)) != header or not (basic := _BASIC.fullmatch(header)):
        return swapped
    with suppress(binascii.Error):
        login = base64.b64decode(basic[1])
        if (swapped := _swap(login, secrets)) != login:
            return header[: basic.start(1)] + base64.b64encode(swapped)
    return header


def _swap(data: bytes, secrets: Sequence[HostSecret]) -> bytes:
    for secret in secrets:
        data = data.replace(secret.placeholder, secret.value)
    return data


def _encodings(value: bytes) -> Iterator[bytes]:
    """The ways in which a server may quote a value: as it is, escaped, or inside base64."""
    text = value.decode(errors="surrogateescape")
    in_json = json.dumps(text)[1:-1]
    like_go = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json)
    in_urls = quote(value, safe=""), quote(value)
    for form in (text, in_json, in_json.replace("/", "\\/"), like_go, html.escape(text), *in_urls):
        yield form.encode(errors="surrogateescape")
    for offset in range(3):
        # The characters that depend on the value alone, wherever it starts in a group of three.
        first, last = (offset * 8 + 5) // 6, (offset + len(value)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + value)[first:last]
