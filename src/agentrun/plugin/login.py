"""The contract of a CLI's own logins: data and pure functions. Imported only when one is used.

The host reads the CLI's login file, and has the CLI itself refresh it outside the sandbox. No
refresh token ever gets in. The private HOME gets a login file of its own, which holds a placeholder
that the gateway swaps or, for a `direct` login, the access token.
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

#: For a direct login: a file beside the private login file, there while a refresh is under way. A
#: refresh may end the old token before the new one arrives, so the CLI should hold its calls.
REFRESHING = ".refreshing"


@valueclass()
class Token:
    access: str = field(repr=False)
    refresh: str = field(default="", repr=False)
    #: In Unix seconds. None where it does not expire, or does not say.
    expires_at: float | None = None
    #: What else the CLI must know, such as the plan. The agent can read it.
    facts: Json = field(default_factory=dict)


@valueclass(kw_only=True)
class Refresh:
    """A run of the CLI that refreshes a login with under five minutes left, and calls no model.

    Its stdin stays open until the login has changed, or the attempt is known to be over.
    """

    args: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    input: str = ""
    #: The attempt is over once stdout has shown this text,
    answer: str | None = None
    #: or once this path in the login's folder has come and gone.
    busy: str | None = None


@valueclass(kw_only=True)
class Login:
    """One kind of entry in a CLI's login file."""

    service: Service
    #: From the whole file. None where it holds no such entry.
    read: Callable[[Json], Token | None]
    #: The login file for the private HOME: this access token, never due, with nothing to refresh
    #: it by. None marks the entry as an API key, which is used like one from a variable.
    write: Callable[[Token], Json] | None = None
    #: From the login's folder if a variable has moved it, and an empty folder to work in.
    refresh: Callable[[str | None, str], Refresh] | None = None
    #: Gives a random word the shape that the CLI expects of an access token.
    placeholder: Callable[[Token, str], str] = lambda token, word: word
    #: True where the vendor's terms keep it from the gateway. The CLI then gets a tunnel.
    direct: bool = False
    #: The limits that the adapter keeps for a direct login. Any other is rejected by name.
    limits: frozenset[Limit] = frozenset()
    #: The name of its item in the macOS keychain, from the folder if a variable has moved it.
    keychain_item: Callable[[str | None], str] | None = None


def jwt_claims(token: str) -> dict[str, Any]:
    """Unchecked. Empty for anything that is no JWT."""
    try:
        _, payload, _ = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    except (ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}


def unsigned_jwt(claims: Json, signature: str = "none") -> str:
    """A JWT that only a client which checks nothing will take."""
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    encoded = (base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    return ".".join((*encoded, signature))
