"""Describes a model service, so that the gateway can forward calls to it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from agentrun._base.valueclass import valueclass

if TYPE_CHECKING:
    from agentrun.plugin.backend import Backend, ServiceRequest

ProtocolName = Literal["messages", "responses", "chat", "gemini"]


@valueclass()
class Key:
    """A variable that may contain the user's key, and the header that sends it to the service."""

    variable: str
    header: str = "authorization"
    prefix: str = "Bearer "


class Route(NamedTuple):
    """A request outside the protocol that a CLI needs. It is forwarded, but not metered."""

    method: str
    #: A regular expression for the whole path on the service's own host.
    path: str
    #: True if it reaches the web, so that it needs `--network full`.
    web: bool = False


@valueclass()
class Service:
    """One model API. Base URLs have the form that the service's own SDK takes."""

    name: str
    protocol: ProtocolName
    base_url: str
    keys: tuple[Key, ...]
    base_url_variable: str | None = None
    #: The prefix of subscription tokens, which the vendor's terms forbid the gateway to forward.
    login_prefix: str | None = None
    #: Globs for the models that need this protocol, if the service has several.
    models: tuple[str, ...] = ()
    #: True if `base_url` only shows the form, and the user must name the server.
    needs_url: bool = False
    needs_key: bool = True
    #: Pairs of a variable, and the header that sends its value.
    header_variables: tuple[tuple[str, str], ...] = ()
    routes: tuple[Route, ...] = ()
    #: For a service that needs more than a URL and a key. See `plugin.backend`.
    connect: "Callable[[ServiceRequest], Backend] | None" = None
