"""Decides how an agent gets to its model: which service, with a key or a login, or the script.

Choosing only reads. A login is refreshed by the run that uses it, and never here.
"""

import os
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import field
from typing import TYPE_CHECKING

from agentrun.errors import Rejected, nearest
from agentrun.gateway.spec import Credential, GatewaySpec, Limits, inside_url
from agentrun.locations import user_home
from agentrun.plugin import Endpoint, Key, Limit, LoginStore, Runtime, Service
from agentrun.request import OPTIONS, Request
from agentrun.sandbox import policy
from agentrun.valueclass import valueclass

if TYPE_CHECKING:
    from agentrun.gateway.script import Script
    from agentrun.runner.logins.find import Found

LIMITS: tuple[Limit, ...] = ("max_turns", "max_tokens", "max_cost")
_NEED_GATEWAY = ("base_url", "script", *LIMITS)
_URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?(/[!$-;=@-~]*)?", re.I)


@valueclass(kw_only=True)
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


@valueclass(kw_only=True)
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
    #: The variable or file that holds the key or login.
    origin: str | None = None
    #: Both are set when `source` is `login`. A direct login's calls go to this service's base URL.
    login: "Found | None" = None
    signed_in_at: Service | None = None
    #: The files that hold the credential.
    files: tuple[str, ...] = ()
    #: Those that the adapter keeps, since no gateway does.
    limits: Mapping[Limit, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def shielded(self, sandbox: policy.Policy) -> bool:
        """A file is only as hidden as its folder: a refresh replaces it, from under any mask."""
        shut = (policy.Access.HIDDEN, policy.Access.DENIED)
        folders = map(os.path.dirname, self.files)
        return self.route is not None and all(sandbox.access(each) in shut for each in folders)

    def reached(self, limit: Limit) -> str | None:
        most = self.limits.get(limit)
        return (
            f"reached {OPTIONS[limit].flag} {most:.15g}; raise it to go further" if most else None
        )

    def spec(
        self,
        runtime: Runtime,
        request: Request,
        environ: Mapping[str, str],
        credential: Callable[[], Awaitable[Credential]] | None = None,
    ) -> GatewaySpec | None:
        """`credential` stands in for the route's, for a login whose token changes."""
        if self.route is None:
            return None
        return GatewaySpec(
            service=self.route.service,
            base_url=self.route.base_url,
            placeholder=self.route.placeholder,
            credential=credential or self.route.credential,
            script=self.route.script,
            model=self.model,
            limits=Limits(
                max_turns=request.max_turns,
                max_tokens=request.max_tokens,
                max_cost=request.max_cost,
                prices=request.price,
            ),
            subagent_headers=runtime.subagent_headers,
            web_tools=request.network == "full",
            environ=environ,
        )


def choose_access(runtime: Runtime, request: Request, environ: Mapping[str, str]) -> Access:
    model = None if request.model == "auto" else request.model
    _check_auth(runtime, request)
    if not runtime.services:
        return _direct(runtime, request, environ, model)
    named, model = _named_service(runtime, model)
    services = (named,) if named else runtime.services
    if request.script:
        access = _scripted(services[0], request, model)
    else:
        access = _key_or_login(runtime, named, request, environ, model)
    service = access.route.service if access.route else access.signed_in_at
    if request.max_cost and model and service:
        from agentrun.gateway.prices import check_priced

        check_priced(service, model, request.price if access.route else ())
    return access


def _check_auth(runtime: Runtime, request: Request) -> None:
    if request.auth == "login" and not (runtime.login and runtime.services):
        lack = "agentrun can use no login of its"
    elif request.auth == "key" and not (runtime.services or runtime.key_variables):
        lack = "agentrun has no key for it"
    else:
        return
    raise Rejected(
        f"{runtime.name} cannot honour --auth {request.auth}, since {lack}; drop the option",
        failure="incompatible",
    )


def _named_service(runtime: Runtime, model: str | None) -> tuple[Service | None, str | None]:
    """The one that the model's name asks for, and the name without its prefix."""
    prefix, slash, rest = (model or "").partition("/")
    if not (runtime.prefixed_models and slash):
        return None, model
    named = {service.name: service for service in runtime.services}
    if prefix not in named and runtime.login:
        named |= {each.service.name: each.service for each in runtime.login.logins()}
    if prefix not in named or not rest:
        raise Rejected(
            f"--model {model}: {runtime.name} has no provider {prefix!r}{nearest(prefix, named)}; "
            f"write PROVIDER/MODEL with one of: {', '.join(named)}",
            failure="incompatible",
        )
    return named[prefix], None if rest == "auto" else rest


def _scripted(service: Service, request: Request, model: str | None) -> Access:
    from agentrun.gateway.script import load_script

    if request.base_url:
        raise Rejected("--script answers in place of --base-url; drop one of them")
    if not service.keys:
        raise Rejected(f"--script cannot stand in for {service.name}; name another provider")
    key = service.keys[0]
    route = Route(
        service=service,
        key=key,
        base_url=service.base_url,
        credential=fixed_credential(key, ""),
        script=load_script(request.script or ""),
    )
    return Access(source="script", model=model, route=route)


def _key_or_login(
    runtime: Runtime,
    named: Service | None,
    request: Request,
    environ: Mapping[str, str],
    model: str | None,
) -> Access:
    """A key in a variable, else a plan's login, else a key that the CLI has stored."""
    services = (named,) if named else runtime.services
    keyed = None if request.auth == "login" else _keyed(runtime, services, request, environ, model)
    if keyed and request.auth == "key":
        return keyed
    if (store := runtime.login) and _may_hold_a_login(store, environ):
        from agentrun.runner.logins import choice

        logins = [each for each in store.logins() if not named or each.service.name == named.name]
        if keyed:
            return choice.with_warning(keyed, runtime, logins, environ)
        if access := choice.by_login(runtime, logins, request, environ, model):
            return access
    if keyed:
        return keyed
    raise _nothing_found(runtime, named, request.auth)


def _may_hold_a_login(store: LoginStore, environ: Mapping[str, str]) -> bool:
    return (
        any(environ.get(name or "") for name in (store.body_variable, store.token_variable))
        or os.path.exists(store.locate(user_home(environ), environ)[0])
        or (store.keychain and sys.platform == "darwin")
    )


def _nothing_found(runtime: Runtime, named: Service | None, auth: str) -> Rejected:
    services = (named,) if named else runtime.services
    variables = dict.fromkeys(service.keys[0].variable for service in services if service.keys)
    ways = {"key": f"set {' or '.join(variables)}, "} if variables and auth != "login" else {}
    if runtime.login and auth != "key":
        ways["login"] = f"log in with {runtime.login.command}, "
    lack = " and no ".join(ways or ["key"]) + (f" for {named.name}" if named else "")
    fix = "".join(ways.values()) or "drop --auth key, "
    return Rejected(
        f"{runtime.name} has no {lack}; {fix}or try it with no account: --script demo",
        failure="auth",
    )


def _keyed(
    runtime: Runtime,
    services: tuple[Service, ...],
    request: Request,
    environ: Mapping[str, str],
    model: str | None,
) -> Access | None:
    pairs = [(service, key) for service in services for key in service.keys]
    for service, key in pairs:
        if secret := _secret(key.variable, environ):
            check_is_key(runtime, service, secret, key.variable)
            url = choose_base_url(service, request, environ)
            route = Route(
                service=service, key=key, base_url=url, credential=fixed_credential(key, secret)
            )
            return Access(
                source="key", model=model, route=route, secrets=(secret,), origin=key.variable
            )
    return None


def check_is_key(runtime: Runtime, service: Service, secret: str, origin: str) -> None:
    if service.login_prefix and secret.startswith(service.login_prefix):
        variable = runtime.login and runtime.login.token_variable
        raise Rejected(
            f"{origin} holds a login's token, which may not pass through the gateway; "
            + (f"move it to {variable}" if variable else "set an API key"),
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
        source=source,
        model=model,
        hosts=runtime.hosts,
        env=env,
        secrets=tuple(env.values()),
        origin=", ".join(env) or None,
    )


def _secret(variable: str, environ: Mapping[str, str]) -> str:
    secret = environ.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise Rejected(
            f"{variable} holds a line break or a character that no key has; set it anew",
            failure="auth",
        )
    return secret


def choose_base_url(service: Service, request: Request, environ: Mapping[str, str]) -> str:
    variable = service.base_url_variable or ""
    url = request.base_url or environ.get(variable, "").strip() or service.base_url
    match = _URL.fullmatch(url)
    if not match or not 0 < int(match["port"] or 1) < 1 << 16:
        raise Rejected(
            f"{'--base-url' if request.base_url else variable} is not a base URL; write "
            f"http(s)://HOST[:PORT][/PATH] with no password or query, as in {service.base_url}"
        )
    return url.rstrip("/")


def fixed_credential(key: Key, secret: str) -> Callable[[], Awaitable[Credential]]:
    async def credential() -> Credential:
        return Credential(key.header, key.prefix, secret)

    return credential
