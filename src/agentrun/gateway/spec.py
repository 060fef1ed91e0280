"""A gateway's configuration. It is built before the spawn, so this module imports nothing slow."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

from agentrun._base.valueclass import valueclass
from agentrun.plugin import Service

if TYPE_CHECKING:
    from agentrun.gateway.scripted.script import Script
    from agentrun.plugin.backend import Backend


@valueclass(kw_only=True)
class Limits:
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    #: Prices from --price, each as `MODEL=INPUT/OUTPUT/CACHE_READ/CACHE_WRITE`.
    prices: tuple[str, ...] = ()


@valueclass(kw_only=True)
class Capacity:
    """Limits on the memory and connections that an agent can make the gateway use."""

    request_bytes: int = 64 << 20
    #: The total size of all requests in flight.
    held_bytes: int = 256 << 20
    connections: int = 128


@valueclass()
class Credential:
    """The real secret, and the header that carries it."""

    header: str
    prefix: str
    secret: str = field(repr=False)


class KeyCommand(NamedTuple):
    """A shell command that prints the key."""

    text: str
    #: The option or setting that gave it. Messages name this, since the text is a secret.
    origin: str
    ttl_s: float | None = None
    env: Mapping[str, str] = {}

    def __repr__(self) -> str:
        return f"KeyCommand(origin={self.origin!r})"


@valueclass(kw_only=True)
class GatewaySpec:
    service: Service
    #: Where calls go, in the form that the service's SDK takes.
    base_url: str
    placeholder: str
    #: Called before each call, since a login's token changes. `Rejected` is an `auth` failure.
    credential: Callable[[], Awaitable[Credential]]
    #: When set, it supplies the key instead.
    key_command: KeyCommand | None = None
    backend: "Backend | None" = None
    #: The service's other APIs on the same host.
    siblings: tuple[Service, ...] = ()
    #: These are added to each call. Header names are in lower case.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: More values to mask in responses, and a function that gets those that appear in mid-run.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    on_secrets: Callable[[Iterable[str]], None] = lambda _: None
    #: When set, the scripted model answers instead of the service.
    script: "Script | None" = None
    #: The model that the user asked for, without a `SERVICE/` prefix.
    model: str | None = None
    limits: Limits = Limits()
    #: Patterns from --expect-model. The model that answers must match one.
    expect_models: tuple[str, ...] = ()
    #: How long an outage is waited out, and how long a call may be silent.
    retry_for_s: float = 240.0
    stall_s: float = 300.0
    #: How long an answer with no content yet is kept from the agent, so that it can be retried.
    hold_s: float = 10.0
    subagent_headers: tuple[str, ...] = ()
    web_tools: bool = False
    #: The caller's environment, for its proxy and CA settings.
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    capacity: Capacity = Capacity()
    #: The pause before a first retry. It doubles for each further retry.
    retry_pause_s: float = 0.5


def inside_url(service: Service, port: int) -> str:
    """The gateway's base URL for the agent: the service's own, moved to loopback."""
    path = service.base_url.partition("://")[2].partition("/")[2].rstrip("/")
    return f"http://127.0.0.1:{port}/{path}".rstrip("/")
