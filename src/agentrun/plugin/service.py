"""Describes a model service, so that the gateway can forward calls to it."""

from typing import Literal

from agentrun._base.valueclass import valueclass

ProtocolName = Literal["messages", "responses", "chat", "gemini"]


@valueclass()
class Key:
    """A variable that may contain the user's key, and the header that sends it to the service."""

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
    #: The prefix of subscription tokens, which the vendor's terms forbid the gateway to forward.
    login_prefix: str | None = None
