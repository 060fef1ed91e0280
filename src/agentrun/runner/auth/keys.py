"""Sets up model access through the gateway with a key, a key command, a backend or nothing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from agentrun.errors import Rejected
from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.spec import KeyCommand
from agentrun.plugin import Key, Service
from agentrun.runner.auth.access import GatewayRoute, ModelAccess, check_is_key
from agentrun.runner.auth.destination import Destination, best_api

if TYPE_CHECKING:
    from agentrun.plugin.backend import Backend


def by_key(destination: Destination) -> ModelAccess | None:
    """Use --key-command, else the key in the CLI's settings, else one in a variable."""
    runtime, settings = destination.runtime, destination.settings
    origin = settings.key_origin or settings.origin
    if text := destination.options.key_command:
        return _by_command(destination, KeyCommand(text, "--key-command"))
    if text := settings.key_command:
        return _by_command(destination, KeyCommand(text, origin, settings.key_command_ttl_s))
    if secret := _checked(settings.key or "", origin):
        service = _default_service(destination)
        return _by_secret(destination, service, _first_key(service), secret, origin)
    for service in destination.services:
        for key in sorted(service.keys, key=lambda key: key.variable not in runtime.key_order):
            if secret := secret_in(key.variable, destination.environ):
                return _by_secret(destination, service, key, secret, key.variable)
    return None


def by_other_service(destination: Destination) -> ModelAccess | None:
    """For a CLI that takes any service with a key: the one plugin whose key is set."""
    runtime, options = destination.runtime, destination.options
    is_open = not (destination.named or destination.model or options.base_url)
    if not (is_open and runtime.prefixed_models and runtime.protocols):
        return None
    from agentrun.loading.services import load_service, service_names

    found: dict[tuple[str, str], Service] = {}
    for name in service_names():
        try:
            api = best_api(runtime, load_service(name), None)
        except Rejected:  # a broken plugin is reported when it is named
            continue
        if api and api.needs_key and not (api.connect or api.needs_url):
            for key in api.keys:
                if destination.environ.get(key.variable, "").strip():
                    found.setdefault((key.variable, api.base_url), api)
    if len(found) > 1:
        names = ", ".join(f"{api.name} ({variable})" for (variable, _), api in found.items())
        cause = f"{runtime.name} has keys for several model services: {names}"
        raise Rejected(cause, fix="choose one with --model SERVICE/MODEL", failure="auth")
    return by_key(destination._replace(named=next(iter(found.values())))) if found else None


def without_key(destination: Destination, *, anonymous: bool) -> ModelAccess | None:
    """Send no key: if the user says so, or the server is their own, or a backend signs calls."""
    service = _default_service(destination)
    if not (anonymous or service.connect or destination.options.auth == "auto"):
        return None
    route = _route(destination, service, _first_key(service))
    if service.connect:
        access = ModelAccess(source="none", model=destination.model)
        return _with_route(destination, access, route, anonymous=anonymous)
    is_own = parse_base_url(route.base_url).host != parse_base_url(service.base_url).host
    # A service that the CLI's settings define says itself whether it needs a key.
    is_own = (is_own or bool(destination.options.base_url)) and not service.needs_url
    if anonymous or is_own or not service.needs_key:
        return ModelAccess(source="none", model=destination.model, route=route)
    return None


def secret_in(variable: str, environ: Mapping[str, str]) -> str:
    return _checked(environ.get(variable, ""), variable)


def _checked(secret: str, origin: str) -> str:
    if not ((secret := secret.strip()).isascii() and secret.isprintable()):
        cause = f"{origin} contains a line break or another character that no key has"
        raise Rejected(cause, fix="set it again", failure="auth")
    return secret


def _default_service(destination: Destination) -> Service:
    """The service to use when no variable with a key points to one."""
    services = destination.services
    addressed = [service for service in services if destination.own_url(service)]
    general = [service for service in addressed if service.needs_url and destination.model]
    return (general or addressed or services)[0]


def _first_key(service: Service) -> Key:
    return service.keys[0] if service.keys else Key("")


def _route(destination: Destination, service: Service, key: Key, secret: str = "") -> GatewayRoute:
    return GatewayRoute(service, key, destination.base_url(service), secret)


def _by_secret(
    destination: Destination, service: Service, key: Key, secret: str, origin: str
) -> ModelAccess:
    check_is_key(destination.runtime, service, secret, origin)
    access = ModelAccess(source="key", model=destination.model, secrets=(secret,), origin=origin)
    return _with_route(destination, access, _route(destination, service, key, secret))


def _by_command(destination: Destination, command: KeyCommand) -> ModelAccess:
    service = _default_service(destination)
    if not destination.named and len(destination.services) > 1 and not destination.own_url(service):
        cause = f"{destination.runtime.name} has several model services that could get the key"
        fix = "choose one with --model SERVICE/MODEL"
        raise Rejected(f"{command.origin}: {cause}", fix=fix, failure="auth")
    route = replace(_route(destination, service, _first_key(service)), key_command=command)
    access = ModelAccess(source="key", model=destination.model, origin=command.origin)
    return _with_route(destination, access, route)


def _with_route(
    destination: Destination, access: ModelAccess, route: GatewayRoute, *, anonymous: bool = False
) -> ModelAccess:
    if not route.service.connect:
        return replace(access, route=route)
    backend = _connect(destination, route.service, access.origin, anonymous)
    origin = None if anonymous else backend.origin or access.origin
    return replace(
        access,
        route=replace(route, base_url=backend.base_url.rstrip("/"), backend=backend),
        model=access.model or backend.model,
        source="key" if origin else "none",
        origin=origin,
        env={name: destination.environ.get(name) or v for name, v in backend.passed.items()},
        warnings=tuple(backend.warnings),
        secrets=(*access.secrets, *backend.secrets),
        withheld=tuple(backend.variables),
        denied=tuple(backend.files),
    )


def _connect(
    destination: Destination, service: Service, key_origin: str | None, anonymous: bool
) -> "Backend":
    from agentrun.plugin.backend import Backend, ServiceRequest

    request = ServiceRequest(
        service=service,
        environ=destination.environ,
        model=destination.model,
        base_url=destination.own_url(service),
        key_origin=key_origin,
        anonymous=anonymous,
    )
    try:
        backend = service.connect and service.connect(request)
        if not isinstance(backend, Backend):
            raise TypeError("connect returns no Backend")
        parse_base_url(backend.base_url, f"the address of {service.name}")
    except Rejected as error:
        error.failure = error.failure or "incompatible"
        raise
    except (Exception, SystemExit) as error:
        cause = f"the model service {service.name} is broken ({type(error).__name__}: {error})"
        raise Rejected(cause, fix="update its plugin", failure="incompatible") from error
    return backend
