"""Describes a CLI's own logins, as data and pure functions. Imported only when a login is used.

agentrun reads the CLI's login file, and runs the CLI outside the sandbox to refresh it. A refresh
token never enters the sandbox. The private HOME gets its own login file, which contains a
placeholder that the gateway replaces or, for a `direct` login, the access token.
"""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

from agentrun._base.valueclass import valueclass
from agentrun.plugin.reading import Json
from agentrun.plugin.records import Limit
from agentrun.plugin.service import Service

#: For a direct login, this file exists beside the private login file during a refresh. The old
#: token may expire before the new one arrives, so the CLI should delay its calls.
REFRESHING = ".refreshing"


@valueclass()
class Token:
    access: str = field(repr=False)
    refresh: str = field(default="", repr=False)
    #: In Unix seconds. None if it does not expire, or if the expiry is unknown.
    expires_at: float | None = None
    #: Other values that the CLI needs, such as the subscription plan. The agent can read them.
    facts: Json = field(default_factory=dict)


@valueclass(kw_only=True)
class Refresh:
    """How to run the CLI so that it refreshes a login with under five minutes left.

    The command must call no model. Its stdin stays open until the login changes or the attempt is
    over.
    """

    args: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    input: str = ""
    #: The attempt is over once stdout has shown this text,
    answer: str | None = None
    #: or once this path in the login's folder has been created and removed.
    busy: str | None = None


@valueclass(kw_only=True)
class Login:
    """One kind of entry in a CLI's login file."""

    service: Service
    #: Reads the token from the parsed login file. Returns None if the file has no such entry.
    read: Callable[[Json], Token | None]
    #: Builds the login file for the private HOME: this access token, with no expiry and no refresh
    #: token. None marks the entry as an API key, which is used like a key from a variable.
    write: Callable[[Token], Json] | None = None
    #: Builds the refresh command. It gets the login's folder (None unless a variable has moved it)
    #: and an empty working folder.
    refresh: Callable[[str | None, str], Refresh] | None = None
    #: Turns a random word into a placeholder that the CLI accepts as an access token.
    placeholder: Callable[[Token, str], str] = lambda token, word: word
    #: True if the vendor's terms forbid the gateway. The CLI then connects through a tunnel.
    direct: bool = False
    #: The limits that the adapter enforces for a direct login. Any other limit is rejected.
    limits: frozenset[Limit] = frozenset()
    #: Returns the name of its macOS keychain item. It gets the login's folder, as `refresh` does.
    keychain_item: Callable[[str | None], str] | None = None
    #: Returns the file's path, if the entry is not in the store's file. It gets HOME and the
    #: variables. Its keychain item may be a bare key, which is read as `{"key": ...}`.
    file: Callable[[str, Mapping[str, str]], str] | None = None


def jwt_claims(token: str) -> dict[str, Any]:
    """Decode a JWT's claims without verifying them. Empty if the token is not a JWT."""
    try:
        _, payload, _ = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    except (ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}


def unsigned_jwt(claims: Json, signature: str = "none") -> str:
    """Build an unsigned JWT, for a client that reads the claims but does not verify them."""
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    encoded = (base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    return ".".join((*encoded, signature))
