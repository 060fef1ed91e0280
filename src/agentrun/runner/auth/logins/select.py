"""The login's half of `access`: through the gateway, or for a direct login through a tunnel."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agentrun.errors import Rejected
from agentrun.options.values import OPTIONS, Options
from agentrun.plugin import Key, Runtime, Service
from agentrun.plugin.login import Login
from agentrun.runner.auth.access import (
    LIMITS,
    GatewayRoute,
    ModelAccess,
    check_is_key,
    choose_base_url,
    fixed_credential,
)
from agentrun.runner.auth.logins.lookup import FoundLogin, find_login, unused


def with_warning(
    keyed: ModelAccess, runtime: Runtime, logins: Sequence[Login], environ: Mapping[str, str]
) -> ModelAccess:
    """If a plan's login could have served in place of this key."""
    plans = [login for login in logins if login.write]
    if not (runtime.login and (where := unused(runtime.login, plans, environ))):
        return keyed
    warning = (
        f"{keyed.origin} is billed, although {runtime.name} has a login in {where}; "
        "pass --auth login to use that, or --auth key to keep the key"
    )
    return replace(keyed, warnings=(warning,))


def by_login(
    runtime: Runtime,
    logins: Sequence[Login],
    request: Options,
    environ: Mapping[str, str],
    model: str | None,
) -> ModelAccess | None:
    """By the first of these that the user has, and that `--auth` admits."""
    admitted = [e for e in logins if request.auth in ("auto", "login" if e.write else "key")]
    if not (runtime.login and (found := find_login(runtime.login, admitted, environ))):
        return None
    login, token, service = found.login, found.token, found.login.service
    url = choose_base_url(service, request, environ)
    place = found.source and found.source.place
    access = ModelAccess(
        source="login" if login.write else "key",
        model=model,
        secrets=(token.access, token.refresh),
        origin=found.origin,
        login=found if login.write else None,
        signed_in_at=service if login.write else None,
        files=(os.path.realpath(place.file),) if place else (),
    )
    if login.direct:
        return _tunnelled(runtime, found, request, replace(service, base_url=url), access)
    check_is_key(runtime, service, token.access, found.origin)
    key = Key("") if login.write else service.keys[0]
    route = GatewayRoute(
        service=service, key=key, base_url=url, credential=fixed_credential(key, token.access)
    )
    placeholder = login.placeholder(token, route.placeholder)
    return replace(access, route=replace(route, placeholder=placeholder))


def _tunnelled(
    runtime: Runtime, found: FoundLogin, request: Options, service: Service, access: ModelAccess
) -> ModelAccess:
    from agentrun.gateway.http.address import parse_base_url
    from agentrun.network.hosts import authority

    limits = {name: request.given[name] for name in LIMITS if name in request.given}
    for name in limits.keys() - found.login.limits:
        raise Rejected(
            f"{runtime.name} cannot honour {OPTIONS[name].flag} with this login, whose calls do "
            "not pass agentrun's gateway; drop the option, or use a key",
            failure="incompatible",
        )
    address = parse_base_url(service.base_url)
    return replace(
        access,
        signed_in_at=service,
        hosts=(authority(address.host, address.port),),
        env={} if found.source else {found.origin: found.token.access},
        limits=limits,
    )
