"""Loads a model service's plugin by name. A run that names no service imports none."""

import re

from agentrun.install import discovery
from agentrun.loading import loader
from agentrun.loading.typecheck import check
from agentrun.plugin import Service


def service_names() -> list[str]:
    return list(dict.fromkeys(entry.name for entry in discovery.entries(discovery.SERVICES)))


def load_service(name: str) -> tuple[Service, ...]:
    """The service's APIs, one for each protocol."""
    entry = discovery.find(discovery.SERVICES, name, "model service")
    apis: tuple[Service, ...] = loader.load(entry, "agentrun_service", tuple, name=name)
    try:
        if not apis:
            raise ValueError("its agentrun_service hook returns no Service")
        for api in apis:
            check(api, Service, "a Service")
            if not re.match("https?://", api.base_url):
                raise ValueError(f"its service {api.name} needs an http(s) base URL")
            if api.needs_key and not (api.keys or api.connect):
                raise ValueError(f"its service {api.name} needs keys, connect or needs_key=False")
    except (TypeError, ValueError) as error:
        raise loader.broken(entry, str(error)) from None
    return apis
