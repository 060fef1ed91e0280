"""The API for a model service that needs more than a URL and a key, such as a cloud.

The CLI speaks its plain protocol to the gateway. A `Backend` adapts and signs each call on its way
out, and decodes the answer. It runs outside the sandbox.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Protocol

from agentrun._base.valueclass import valueclass
from agentrun.install.extras import require_extra
from agentrun.plugin.service import Service

__all__ = ["Backend", "Call", "Decoder", "Reply", "ServiceRequest", "require_extra"]


@valueclass(frozen=True, kw_only=True)
class ServiceRequest:
    """What `Service.connect` gets. That function uses no network and starts no process."""

    service: Service
    #: The user's variables, with those of the CLI's settings. It may differ from `os.environ`.
    environ: Mapping[str, str] = field(repr=False)
    #: None leaves the choice to the CLI.
    model: str | None = None
    #: The server that the user named, if any.
    base_url: str | None = None
    #: Where the key comes from. With None there is none, and the backend finds a credential.
    key_origin: str | None = None
    #: True if no credential may be sent.
    anonymous: bool = False


@valueclass(frozen=True)
class Call:
    """One HTTP request."""

    method: str
    #: Relative to the base URL, and percent-encoded.
    path: str
    query: str = ""
    #: Names are in lower case.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)
    #: The tokens that `prepare` has added. They are masked in the answer and in all output.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    #: Set by `prepare` if this call goes to another server than `Backend.base_url`.
    base_url: str | None = None


@valueclass(frozen=True)
class Reply:
    """A JSON response that the backend gives itself, without calling the service."""

    status: int
    body: bytes


class Decoder(Protocol):
    """Converts one response body to the plain protocol. It raises `ValueError` for a broken one."""

    @property
    def content_type(self) -> str: ...

    def feed(self, chunk: bytes) -> bytes: ...

    def close(self) -> bytes: ...


class Backend:
    """One run's access to a service. `prepare` and `renew` may block, and never run at once."""

    #: Where calls go.
    base_url: str
    #: Where the credential comes from, such as `the AWS profile dev`. Empty if it has none.
    origin: str = ""
    #: The model to use if the user named none.
    model: str | None = None
    #: Variables for the CLI, unless the user has set them. The agent can read them.
    passed: Mapping[str, str] = {}
    warnings: Sequence[str] = ()
    #: Values, variables and paths that are kept out of the sandbox.
    secrets: Sequence[str] = ()
    variables: Sequence[str] = ()
    files: Sequence[str] = ()
    #: Commands that it may start. The run is rejected if the agent could replace one.
    commands: Sequence[str] = ()

    def prepare(self, call: Call, key: str | None) -> Call | Reply:
        """Adapt one try of a call, and add the credential. `key` is set if `key_origin` was.

        `Rejected` fails the run as `auth`. `OSError` is an outage, which is retried.
        """
        raise NotImplementedError

    def renew(self, status: int, body: bytes) -> bool:
        """After a 401 or 403, drop the token. True has the call prepared and sent once more."""
        return False

    def decoder(self, call: Call, status: int, headers: Mapping[str, str]) -> Decoder | None:
        """The decoder for the response to a prepared call. None passes the body on as it is."""
        return None
