"""Decides whether a run uses the gateway, for a runtime where it is optional.

A key that the gateway could shield reaches the agent only if the user both passes it by name and
allows its service's host by name.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from agentrun.options.values import Options
from agentrun.plugin import Runtime, Service


def resolve_gateway_mode(
    runtime: Runtime,
    options: Options,
    environ: Mapping[str, str],
    passed: Mapping[str, str],
    model_keys: Collection[str],
) -> Runtime:
    """Return a copy of the runtime that either always uses the gateway or never does."""
    if not runtime.gateway_optional:
        return runtime
    # Any other prefix is part of the agent's own name for a model.
    prefix, slash, _ = (options.model or "").partition("/")
    named = [s for s in runtime.services if runtime.prefixed_models and slash and s.name == prefix]
    runtime = replace(runtime, prefixed_models=bool(named))
    chosen = options.script or options.base_url or options.service or options.key_command
    if chosen or options.header:
        return runtime

    services = named or runtime.services
    keys = [
        name
        for name, value in passed.items()
        if value.strip() and (name in model_keys or name.endswith("_API_KEY"))
    ]
    given = [service for service in services if _variables(service) & set(keys)]
    if given and not any(_is_allowed(service, options) for service in given):
        return replace(runtime, services=tuple(given))
    if given or (keys and not named):
        blocked = [service for service in runtime.services if not _is_allowed(service, options)]
        own = tuple(name for name in keys if name not in _variables(*blocked))
        return replace(runtime, services=(), key_variables=own)
    with_key = [s for s in services if any(environ.get(name, "").strip() for name in _variables(s))]
    # A base URL that is passed without a key belongs to a model that needs no key.
    with_url = [service for service in services if service.base_url_variable in passed]
    if named or (with_key and not with_url):
        return runtime
    return replace(runtime, services=tuple(s for s in with_url if s in with_key))


def _variables(*services: Service) -> set[str]:
    return {key.variable for service in services for key in service.keys}


def _is_allowed(service: Service, options: Options) -> bool:
    host = service.base_url.partition("://")[2].partition("/")[0]
    return any(rule.lower().removesuffix(":443") == host for rule in options.allow_host)
