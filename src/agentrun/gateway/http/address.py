"""Parses a model service's base URL. It is imported before the spawn, so it avoids `urllib`."""

import re
from contextlib import suppress
from typing import NamedTuple

from agentrun.errors import Rejected

_URL = r"(?i)(https?)://((\[[0-9a-f:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?)(/[!$-;=@-~]*)?"


class Address(NamedTuple):
    tls: bool
    host: str
    port: int
    #: The value of the Host header.
    authority: str
    #: Without a trailing slash.
    path: str

    def target(self, path: str, query: str) -> str:
        """The request target for a path relative to this address."""
        from urllib.parse import quote

        return quote(self.path, "/%:@!$&'()*+,;=") + path + (f"?{query}" if query else "")


def parse_base_url(
    url: str, what: str = "the model's address", example: str = "https://api.example.com/v1"
) -> Address:
    """Validate and split a URL. The error names `what`, not the URL, which may contain a secret."""
    if (match := re.fullmatch(_URL, url)) and 0 < int(match[4] or 1) < 1 << 16:
        scheme, authority, host, port, path = match.groups("")
        tls = scheme.lower() == "https"
        with suppress(UnicodeError):
            authority = authority if authority.isascii() else authority.encode("idna").decode()
            number = int(port or (443 if tls else 80))
            return Address(tls, host.strip("[]").lower(), number, authority, path.rstrip("/"))
    raise Rejected(
        f"{what} is not a base URL",
        fix=f"write http(s)://HOST[:PORT][/PATH] with no password or query, as in {example}",
    )
