"""How a plugin describes a model service, so that the gateway can stand in for it."""

from typing import Literal

from agentrun._base.valueclass import valueclass

ProtocolName = Literal["messages", "responses", "chat", "gemini"]


@valueclass()
class Key:
    """A variable that may hold the user's key, and the header that carries it to the service."""

    variable: str
    header: str = "authorization"
    prefix: str = "Bearer "


@valueclass()
class Service:
    """One model API. Base URLs have the form that the service's own SDK takes."""

    name: str
    protocol: ProtocolName
    base_url: str
    keys: tuple[Key, ...]
    base_url_variable: str | None = None
    #: How a subscription's token starts, where the vendor's terms keep it from the gateway.
    login_prefix: str | None = None
