"""Chooses an agent's model service, and whether it uses a key, a login or the scripted model.

This module only reads. A login is refreshed by the run that uses it.
"""

import os
import sys
from collections.abc import Mapping

from agentrun._base.locations import user_home
from agentrun.errors import Rejected, about_option, nearest
from agentrun.options.values import OPTIONS, Options
from agentrun.plugin import LoginStore, Runtime, Service
from agentrun.runner.auth.access import GatewayRoute, ModelAccess, check_is_key, choose_base_url


def choose_access(runtime: Runtime, options: Options, environ: Mapping[str, str]) -> ModelAccess:
    model = None if options.model == "auto" else options.model
    _check_auth(runtime, options)
    if not runtime.services:
        return _direct(runtime, options, environ, model)
    named, model = _named_service(runtime, model)
    services = (named,) if named else runtime.services
    if options.script:
        access = _scripted(services[0], options, model)
    else:
        access = _key_or_login(runtime, named, options, environ, model)
    service = access.route.service if access.route else access.signed_in_at
    if options.max_cost and model and service:
        from agentrun.gateway.metering.prices import check_priced

        check_priced(service, model, options.price if access.route else ())
    return access


def _check_auth(runtime: Runtime, options: Options) -> None:
    supported = {
        "login": runtime.login and runtime.services,
        "key": runtime.services or runtime.key_variables,
    }
    if not supported.get(options.auth, True):
        cause = f"{runtime.name} does not support --auth {options.auth}"
        raise Rejected(cause, fix="remove the option", failure="incompatible", option="auth")


def _named_service(runtime: Runtime, model: str | None) -> tuple[Service | None, str | None]:
    """Split `SERVICE/MODEL` into the model service and the model's name."""
    prefix, slash, rest = (model or "").partition("/")
    if not (runtime.prefixed_models and slash):
        return None, model
    named = {service.name: service for service in runtime.services}
    if prefix not in named and runtime.login:
        named |= {each.service.name: each.service for each in runtime.login.logins()}
    if prefix not in named or not rest:
        cause = f"{runtime.name} has no model service {prefix!r}{nearest(prefix, named)}"
        fix = f"write SERVICE/MODEL with one of: {', '.join(named)}"
        raise Rejected(f"--model {model}: {cause}", fix=fix, failure="incompatible", option="model")
    return named[prefix], None if rest == "auto" else rest


@about_option("script")
def _scripted(service: Service, options: Options, model: str | None) -> ModelAccess:
    from agentrun.gateway.scripted.script import load_script

    if options.base_url:
        raise Rejected("--script and --base-url cannot be used together", fix="drop one of them")
    if not service.keys:
        raise Rejected(f"--script does not support {service.name}; name another model service")
    script = load_script(options.script or "")
    route = GatewayRoute(service, service.keys[0], service.base_url, secret="", script=script)
    return ModelAccess(source="script", model=model, route=route)


def _key_or_login(
    runtime: Runtime,
    named: Service | None,
    options: Options,
    environ: Mapping[str, str],
    model: str | None,
) -> ModelAccess:
    """Use a key in a variable, else a subscription login, else a key that the CLI has stored."""
    services = (named,) if named else runtime.services
    keyed = None if options.auth == "login" else _by_key(runtime, services, options, environ, model)
    if keyed and options.auth == "key":
        return keyed
    if (store := runtime.login) and _may_have_login(store, environ):
        from agentrun.runner.auth.logins import select

        logins = [each for each in store.logins() if not named or each.service.name == named.name]
        if keyed:
            return select.with_warning(keyed, runtime, logins, environ)
        if access := select.by_login(runtime, logins, options, environ, model):
            return access
    if keyed:
        return keyed
    raise _no_credential_error(runtime, named, options.auth)


def _may_have_login(store: LoginStore, environ: Mapping[str, str]) -> bool:
    return (
        any(environ.get(name or "") for name in (store.body_variable, store.token_variable))
        or os.path.exists(store.locate(user_home(environ), environ)[0])
        or (store.keychain and sys.platform == "darwin")
    )


def _no_credential_error(runtime: Runtime, named: Service | None, auth: str) -> Rejected:
    services = (named,) if named else runtime.services
    variables = dict.fromkeys(service.keys[0].variable for service in services if service.keys)
    ways = {"key": f"set {' or '.join(variables)}, "} if variables and auth != "login" else {}
    if runtime.login and auth != "key":
        ways["login"] = f"log in with {runtime.login.command}, "
    missing = " and no ".join(ways or ["key"]) + (f" for {named.name}" if named else "")
    fix = "".join(ways.values()) or "drop --auth key, "
    fix += "or try it with no account: --script demo"
    return Rejected(f"{runtime.name} has no {missing}", fix=fix, failure="auth")


def _by_key(
    runtime: Runtime,
    services: tuple[Service, ...],
    options: Options,
    environ: Mapping[str, str],
    model: str | None,
) -> ModelAccess | None:
    pairs = [(service, key) for service in services for key in service.keys]
    for service, key in pairs:
        if secret := _secret(key.variable, environ):
            check_is_key(runtime, service, secret, key.variable)
            route = GatewayRoute(service, key, choose_base_url(service, options, environ), secret)
            return ModelAccess(
                source="key", model=model, route=route, secrets=(secret,), origin=key.variable
            )
    return None


def _direct(
    runtime: Runtime, options: Options, environ: Mapping[str, str], model: str | None
) -> ModelAccess:
    for name in options.only(lambda option: option.needs_gateway).given:
        cause = f"{runtime.name} does not support {OPTIONS[name].flag}"
        cause += ", because its model calls bypass agentrun's gateway"
        raise Rejected(cause, fix="remove the option", failure="incompatible", option=name)
    env = {name: value for name in runtime.key_variables if (value := _secret(name, environ))}
    if runtime.key_variables and not env:
        fix = f"set {' or '.join(runtime.key_variables)}"
        raise Rejected(f"{runtime.name} has no key", fix=fix, failure="auth")
    return ModelAccess(
        source="key" if env else "none",
        model=model,
        hosts=runtime.hosts,
        env=env,
        secrets=tuple(env.values()),
        origin=", ".join(env) or None,
    )


def _secret(variable: str, environ: Mapping[str, str]) -> str:
    secret = environ.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        cause = f"{variable} contains a line break or another character that no key has"
        raise Rejected(cause, fix="set it again", failure="auth")
    return secret
