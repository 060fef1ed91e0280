"""Decides whether an agent that can do without the gateway gets it in this run.

A key that the gateway could shield reaches the agent only if the user both passes it by name and
allows its service's host by name.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from agentrun.options.values import Options
from agentrun.plugin import Runtime, Service


def resolve_gateway_mode(
    runtime: Runtime,
    request: Options,
    environ: Mapping[str, str],
    passed: Mapping[str, str],
    model_keys: Collection[str],
) -> Runtime:
    """The runtime as one that always takes the gateway, or as one that never does."""
    if not runtime.gateway_optional:
        return runtime
    # Any other prefix is part of the agent's own name for a model.
    prefix, slash, _ = (request.model or "").partition("/")
    named = [s for s in runtime.services if runtime.prefixed_models and slash and s.name == prefix]
    runtime = replace(runtime, prefixed_models=bool(named))
    if request.script or request.base_url:
        return runtime

    services = named or runtime.services
    keys = [
        name
        for name, value in passed.items()
        if value.strip() and (name in model_keys or name.endswith("_API_KEY"))
    ]
    given = [service for service in services if _variables(service) & set(keys)]
    if given and not any(_is_allowed(service, request) for service in given):
        return replace(runtime, services=tuple(given))
    if given or (keys and not named):
        closed = [service for service in runtime.services if not _is_allowed(service, request)]
        own = tuple(name for name in keys if name not in _variables(*closed))
        return replace(runtime, services=(), key_variables=own)
    keyed = [s for s in services if any(environ.get(name, "").strip() for name in _variables(s))]
    # An address that is passed with no key is that of a model which needs none.
    addressed = [service for service in services if service.base_url_variable in passed]
    if named or (keyed and not addressed):
        return runtime
    return replace(runtime, services=tuple(s for s in addressed if s in keyed))


def _variables(*services: Service) -> set[str]:
    return {key.variable for service in services for key in service.keys}


def _is_allowed(service: Service, request: Options) -> bool:
    host = service.base_url.partition("://")[2].partition("/")[0]
    return any(rule.lower().removesuffix(":443") == host for rule in request.allow_host)
