"""Sets up model access with a login: through the gateway, or a tunnel for a direct login."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agentrun.errors import Rejected
from agentrun.gateway.http.address import parse_base_url
from agentrun.network.hosts import authority
from agentrun.options.values import OPTIONS, Options
from agentrun.plugin import Key, Runtime, Service
from agentrun.plugin.login import Login
from agentrun.runner.auth.access import GatewayRoute, ModelAccess, check_is_key
from agentrun.runner.auth.destination import Destination
from agentrun.runner.auth.logins.lookup import FoundLogin, find_login, login_origin


def with_warning(
    keyed: ModelAccess, runtime: Runtime, logins: Sequence[Login], environ: Mapping[str, str]
) -> ModelAccess:
    """Add a warning if a subscription login could have been used instead of this key."""
    subscriptions = [login for login in logins if login.write]
    if not (runtime.login and (where := login_origin(runtime.login, subscriptions, environ))):
        return keyed
    warning = (
        f"{keyed.origin} is billed, although {runtime.name} has a login in {where}; "
        "pass --auth login to use that, or --auth key to keep the key"
    )
    return replace(keyed, warnings=(warning,))


def by_login(destination: Destination, logins: Sequence[Login]) -> ModelAccess | None:
    """Use the first of these logins that the user has and that `--auth` allows."""
    runtime, options, environ = destination.runtime, destination.options, destination.environ
    allowed = [e for e in logins if options.auth in ("auto", "login" if e.write else "key")]
    if not (runtime.login and (found := find_login(runtime.login, allowed, environ))):
        return None
    login, token, service = found.login, found.token, found.login.service
    url = destination.base_url(service)
    storage = found.source and found.source.storage
    access = ModelAccess(
        source="login" if login.write else "key",
        model=destination.model,
        secrets=(token.access, token.refresh),
        origin=found.origin,
        login=found if login.write else None,
        signed_in_at=service if login.write else None,
        files=(os.path.realpath(storage.file),) if storage else (),
    )
    if login.direct:
        return _tunnelled(runtime, found, options, replace(service, base_url=url), access)
    check_is_key(runtime, service, token.access, found.origin)
    key = Key("") if login.write else service.keys[0]
    route = GatewayRoute(service, key, url, token.access)
    placeholder = login.placeholder(token, route.placeholder)
    return replace(access, route=replace(route, placeholder=placeholder))


def _tunnelled(
    runtime: Runtime, found: FoundLogin, options: Options, service: Service, access: ModelAccess
) -> ModelAccess:
    # The tunnel supports --base-url, and the adapter enforces the limits that the login lists.
    needed = options.replace(base_url=None).only(lambda option: option.needs_gateway).given
    for name in needed.keys() - found.login.limits:
        cause = f"{runtime.name} does not support {OPTIONS[name].flag} with this login"
        cause += ", whose calls bypass agentrun's gateway"
        raise Rejected(cause, fix="remove it, or use a key", failure="incompatible", option=name)
    address = parse_base_url(service.base_url)
    return replace(
        access,
        signed_in_at=service,
        hosts=(authority(address.host, address.port),),
        env={} if found.source else {found.origin: found.token.access},
        limits={name: needed[name] for name in found.login.limits if name in needed},
    )
