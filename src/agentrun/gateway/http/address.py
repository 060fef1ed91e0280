"""A service's base URL, taken apart. Imported before the spawn, so it is light."""

import re
from urllib.parse import quote, urlsplit

from agentrun._base.valueclass import valueclass
from agentrun.errors import Rejected

_AS_TYPED = "/%:@!$&'()*+,;=?"


@valueclass()
class Address:
    tls: bool
    host: str
    port: int
    #: The value of the Host header.
    authority: str
    #: Without a slash at its end.
    path: str
    query: str

    def target(self, path: str, query: str) -> str:
        """The request target for a path below this address."""
        both = "&".join(filter(None, (self.query, query)))
        return f"{self.path}{path}?{both}" if both else self.path + path


def parse_base_url(url: str) -> Address:
    """Errors leave the URL out, since it may hold a secret."""
    malformed = Rejected(
        "the model's base URL is not valid; write it as https://HOST[:PORT][/PATH]"
    )
    try:
        parts = urlsplit(url.strip())
        port, authority = parts.port, parts.netloc.encode("idna").decode()
        path, query = quote(parts.path.rstrip("/"), _AS_TYPED), quote(parts.query, _AS_TYPED)
    except ValueError:
        raise malformed from None
    if "@" in authority:
        raise Rejected("the model's base URL holds a password; pass it in the key's variable")
    plain = re.fullmatch(r"[\w.:\[\]-]+", authority)
    if parts.scheme not in ("http", "https") or not parts.hostname or not plain or port == 0:
        raise malformed
    tls = parts.scheme == "https"
    return Address(tls, parts.hostname, port or (443 if tls else 80), authority, path, query)
