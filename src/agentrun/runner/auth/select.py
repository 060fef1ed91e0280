"""Chooses whether an agent uses a key, a login, no credential or the scripted model.

This module only reads. A login is refreshed, and a key command run, by the run that uses it.
"""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace

from agentrun._base.locations import user_home
from agentrun.errors import Rejected, about_option
from agentrun.options.values import OPTIONS, Options
from agentrun.plugin import Key, LoginStore, Runtime, Service
from agentrun.runner.auth import keys
from agentrun.runner.auth.access import GatewayRoute, ModelAccess
from agentrun.runner.auth.destination import Destination, choose_destination, sibling_apis
from agentrun.runner.auth.headers import added_headers, credentials_in


def choose_access(runtime: Runtime, options: Options, environ: Mapping[str, str]) -> ModelAccess:
    _check_auth(runtime, options)
    if not runtime.services:
        return _direct(runtime, options, environ)
    destination = choose_destination(runtime, options, environ)
    access = _scripted(destination) if options.script else _with_credential(destination)
    if service := access.service:
        access = _with_settings(access, service, destination)
    if options.max_cost and access.model and service:
        from agentrun.gateway.metering.prices import check_priced

        check_priced(service, access.model, options.price if access.route else ())
    return access


def _check_auth(runtime: Runtime, options: Options) -> None:
    supported = {
        "login": runtime.login and runtime.services,
        "key": runtime.services or runtime.key_variables,
        "none": runtime.services or not runtime.key_variables,
    }
    if not supported.get(options.auth, True):
        cause = f"{runtime.name} does not support --auth {options.auth}"
        raise Rejected(cause, fix="remove the option", failure="incompatible", option="auth")
    if options.key_command and options.auth in ("login", "none"):
        cause = f"--key-command and --auth {options.auth} cannot be used together"
        raise Rejected(cause, fix="drop one of them", option="auth")


@about_option("script")
def _scripted(destination: Destination) -> ModelAccess:
    from agentrun.gateway.scripted.script import load_script

    service = destination.services[0]
    if destination.options.base_url:
        raise Rejected("--script and --base-url cannot be used together", fix="drop one of them")
    if service.needs_key and not (service.keys or service.connect):
        raise Rejected(f"--script does not support {service.name}; name another model service")
    options = destination.options
    script = load_script(options.script or "", os.path.realpath(options.cwd))
    key = service.keys[0] if service.keys else Key("")
    route = GatewayRoute(service, key, service.base_url, secret="", script=script)
    return ModelAccess(source="script", model=destination.model, route=route)


def _with_credential(destination: Destination) -> ModelAccess:
    """Use a key, else a subscription login, else a key that the CLI has stored, else none."""
    runtime, named, environ = destination.runtime, destination.named, destination.environ
    auth, by_command = destination.options.auth, destination.options.key_command
    if auth == "none":
        access = keys.without_key(destination, anonymous=True)
    else:
        access = None if auth == "login" else keys.by_key(destination)
    if access and (auth == "key" or by_command or access.source == "none"):
        return access
    if (store := runtime.login) and (not access or _may_have_login(store, environ)):
        from agentrun.runner.auth.logins import select

        logins = [each for each in store.logins() if not named or _is_for(each.service, named)]
        if access:
            return select.with_warning(access, runtime, logins, environ)
        access = select.by_login(destination, logins)
    if not access and auth != "login":
        access = keys.without_key(destination, anonymous=False)
        access = access or keys.by_other_service(destination)
    if not access:
        raise _no_credential_error(destination)
    return access


def _is_for(service: Service, named: Service) -> bool:
    """A service that the CLI's settings define may have a vendor's name, but gets no login."""
    return (service.name, service.keys) == (named.name, named.keys)


def _may_have_login(store: LoginStore, environ: Mapping[str, str]) -> bool:
    return (
        any(environ.get(name or "") for name in (store.body_variable, store.token_variable))
        or os.path.exists(store.locate(user_home(environ), environ)[0])
        or (store.keychain and sys.platform == "darwin")
    )


def _no_credential_error(destination: Destination) -> Rejected:
    runtime, named, auth = destination.runtime, destination.named, destination.options.auth
    first = (key.variable for each in destination.services for key in each.keys[:1])
    variables = dict.fromkeys(filter(None, first))
    ways = {"key": f"set {' or '.join(variables)}, "} if variables and auth != "login" else {}
    store = runtime.login if auth != "key" else None
    logins = [each.service for each in store.logins() if each.write] if store else []
    if store and (not named or any(_is_for(service, named) for service in logins)):
        ways["login"] = f"log in with {store.command}, "
    missing = " and no ".join(ways or [auth]) + (f" for {named.name}" if named else "")
    if destination.settings.service and destination.settings.origin:
        missing += f", which {destination.settings.origin} chooses"
    fix = "".join(ways.values()) or f"drop --auth {auth}, "
    if named and logins and "login" not in ways:
        fix += f"use a login with --service {' or '.join(each.name for each in logins)}, "
    fix += "or try it with no account: --script demo"
    return Rejected(f"{runtime.name} has no {missing}", fix=fix, failure="auth")


def _with_settings(access: ModelAccess, service: Service, destination: Destination) -> ModelAccess:
    """Add the headers and variables that the user has set."""
    settings, route = destination.settings, access.route
    headers = {} if access.source == "script" else added_headers(destination, service)
    secrets = (*access.secrets, *credentials_in(headers), *credentials_in(settings.query))
    env, variable = {**access.env, **settings.passed}, settings.header_variable
    withheld = (*access.withheld, *settings.withheld, variable or "")
    withheld += (service.base_url_variable or "", *(key.variable for key in service.keys))
    if route:
        siblings = sibling_apis(destination.runtime, service)
        route = replace(route, headers=headers, query=settings.query, siblings=siblings)
    elif headers and variable:
        env[variable] = destination.environ[variable]
        warning = f"the agent can read {variable}, because this login bypasses the gateway"
        access = replace(access, warnings=(*access.warnings, warning))
    elif headers or settings.query:
        cause = f"the headers of {settings.origin} cannot be sent with this login"
        raise Rejected(cause, fix="remove them, or use a key", failure="incompatible")
    return replace(
        access,
        route=route,
        env=env,
        secrets=secrets,
        withheld=withheld,
        warnings=(*access.warnings, *settings.warnings),
        settings_files=destination.settings_files,
        variables=settings.variables,
        model_settings=settings.model_settings,
    )


def _direct(runtime: Runtime, options: Options, environ: Mapping[str, str]) -> ModelAccess:
    for name in options.only(lambda option: option.needs_gateway or option.name == "service").given:
        cause = f"{runtime.name} does not support {OPTIONS[name].flag}"
        cause += ", because its model calls bypass agentrun's gateway"
        raise Rejected(cause, fix="remove the option", failure="incompatible", option=name)
    env = {name: key for name in runtime.key_variables if (key := keys.secret_in(name, environ))}
    if runtime.key_variables and not env:
        fix = f"set {' or '.join(runtime.key_variables)}"
        raise Rejected(f"{runtime.name} has no key", fix=fix, failure="auth")
    return ModelAccess(
        source="key" if env else "none",
        model=None if options.model == "auto" else options.model,
        hosts=runtime.hosts,
        env=env,
        secrets=tuple(env.values()),
        origin=", ".join(env) or None,
    )
