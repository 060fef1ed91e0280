"""Decides how an agent gets to its model: which service, with whose key, or the script."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agentrun.errors import Rejected, nearest
from agentrun.gateway.spec import Credential, GatewaySpec, Limits, inside_url
from agentrun.plugin import Endpoint, Key, Runtime, Service
from agentrun.request import OPTIONS, Request

if TYPE_CHECKING:
    from agentrun.gateway.script import Script

_NEED_GATEWAY = ("base_url", "script", "max_turns", "max_tokens", "max_cost")
_URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?(/[!$-;=@-~]*)?", re.I)


@dataclass(frozen=True, kw_only=True)
class Route:
    """The way through the gateway."""

    service: Service
    key: Key
    base_url: str
    credential: Callable[[], Awaitable[Credential]]
    script: "Script | None" = None
    placeholder: str = field(default_factory=lambda: f"agentrun-{os.urandom(16).hex()}")

    def endpoint(self, port: int) -> Endpoint:
        url = inside_url(self.service, port)
        return Endpoint(
            service=self.service, base_url=url, placeholder=self.placeholder, key=self.key
        )


@dataclass(frozen=True, kw_only=True)
class Access:
    #: `key`, `login`, `script`, or `none` where agentrun knows of no credential.
    source: str
    #: Without a `SERVICE/` prefix. None leaves the choice to the CLI.
    model: str | None
    #: None when the CLI reaches its model by itself: through `hosts`, with the variables `env`.
    route: Route | None = None
    hosts: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Values that no output may show, and that the agent gets only by `env`.
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def spec(
        self, runtime: Runtime, request: Request, environ: Mapping[str, str]
    ) -> GatewaySpec | None:
        return self.route and GatewaySpec(
            service=self.route.service,
            base_url=self.route.base_url,
            placeholder=self.route.placeholder,
            credential=self.route.credential,
            script=self.route.script,
            model=self.model,
            limits=Limits(
                max_turns=request.max_turns,
                max_tokens=request.max_tokens,
                max_cost=request.max_cost,
            ),
            subagent_headers=runtime.subagent_headers,
            web_tools=request.network == "full",
            environ=environ,
        )


def choose_access(runtime: Runtime, request: Request, environ: Mapping[str, str]) -> Access:
    model = None if request.model == "auto" else request.model
    if not runtime.services:
        return _direct(runtime, request, environ, model)
    services, model = _services(runtime, model)
    if request.script:
        access = _scripted(services[0], request, model)
    else:
        access = _keyed(runtime, services, request, environ, model)
    if request.max_cost and model and access.route:
        from agentrun.gateway.prices import check_priced

        check_priced(access.route.service, model)
    return access


def _services(runtime: Runtime, model: str | None) -> tuple[tuple[Service, ...], str | None]:
    """Those that the model's name leaves to choose from, and the name without its prefix."""
    prefix, slash, rest = (model or "").partition("/")
    if not (runtime.prefixed_models and slash):
        return runtime.services, model
    named = {service.name: service for service in runtime.services}
    if prefix not in named or not rest:
        raise Rejected(
            f"--model {model}: {runtime.name} has no provider {prefix!r}{nearest(prefix, named)}; "
            f"write PROVIDER/MODEL with one of: {', '.join(named)}",
            failure="incompatible",
        )
    return (named[prefix],), None if rest == "auto" else rest


def _scripted(service: Service, request: Request, model: str | None) -> Access:
    from agentrun.gateway.script import load_script

    if request.base_url:
        raise Rejected("--script answers in place of --base-url; drop one of them")
    key = service.keys[0]
    route = Route(
        service=service,
        key=key,
        base_url=service.base_url,
        credential=_fixed(key, ""),
        script=load_script(request.script or ""),
    )
    return Access(source="script", model=model, route=route)


def _keyed(
    runtime: Runtime,
    services: tuple[Service, ...],
    request: Request,
    environ: Mapping[str, str],
    model: str | None,
) -> Access:
    pairs = [(service, key) for service in services for key in service.keys]
    for service, key in pairs:
        if secret := _secret(key.variable, environ):
            url = _base_url(service, request, environ)
            route = Route(service=service, key=key, base_url=url, credential=_fixed(key, secret))
            return Access(source="key", model=model, route=route, secrets=(secret,))
    variables = " or ".join(dict.fromkeys(service.keys[0].variable for service in services))
    raise Rejected(
        f"{runtime.name} has no key; set {variables}, or try it with no account: --script demo",
        failure="auth",
    )


def _direct(
    runtime: Runtime, request: Request, environ: Mapping[str, str], model: str | None
) -> Access:
    for name in filter(request.given.__contains__, _NEED_GATEWAY):
        raise Rejected(
            f"{runtime.name} cannot honour {OPTIONS[name].flag}, since its model calls do not "
            "pass agentrun's gateway; drop the option",
            failure="incompatible",
        )
    env = {name: value for name in runtime.key_variables if (value := _secret(name, environ))}
    if runtime.key_variables and not env:
        raise Rejected(
            f"{runtime.name} has no key; set {' or '.join(runtime.key_variables)}", failure="auth"
        )
    source = "key" if env else "none"
    return Access(
        source=source, model=model, hosts=runtime.hosts, env=env, secrets=tuple(env.values())
    )


def _secret(variable: str, environ: Mapping[str, str]) -> str:
    secret = environ.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise Rejected(
            f"{variable} holds a line break or a character that no key has; set it anew",
            failure="auth",
        )
    return secret


def _base_url(service: Service, request: Request, environ: Mapping[str, str]) -> str:
    variable = service.base_url_variable or ""
    url = request.base_url or environ.get(variable, "").strip() or service.base_url
    match = _URL.fullmatch(url)
    if not match or not 0 < int(match["port"] or 1) < 1 << 16:
        raise Rejected(
            f"{'--base-url' if request.base_url else variable} is not a base URL; write "
            f"http(s)://HOST[:PORT][/PATH] with no password or query, as in {service.base_url}"
        )
    return url.rstrip("/")


def _fixed(key: Key, secret: str) -> Callable[[], Awaitable[Credential]]:
    async def credential() -> Credential:
        return Credential(key.header, key.prefix, secret)

    return credential
