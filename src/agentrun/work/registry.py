"""Finds and loads providers, and checks what they declare and return."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import get_args

from agentrun.errors import Rejected
from agentrun.install import discovery
from agentrun.loading import loader
from agentrun.plugin.provider import (
    OPERATIONS,
    PROVIDER_API_VERSION,
    Operation,
    Provider,
    Report,
    Support,
)


@dataclass(frozen=True)
class Descriptor:
    name: str
    #: The distribution that ships it.
    source: str
    summary: str
    capabilities: dict[Operation, Support]
    #: Why it cannot be loaded, if so.
    error: str | None = None


def providers() -> list[Descriptor]:
    """Every installed provider. A broken one is listed with its error."""
    described = []
    for name in sorted({entry.name for entry in discovery.entries(discovery.PROVIDERS)}):
        source = ""
        try:
            source = find(name).source
            loaded = load(name)
            described.append(Descriptor(name, source, loaded.summary, capabilities(name, loaded)))
        except Rejected as error:
            described.append(Descriptor(name, source, "", {}, str(error)))
    return described


def find(name: str) -> discovery.EntryPoint:
    return discovery.find(discovery.PROVIDERS, name, "provider")


def load(name: str, operation: Operation | None = None) -> Provider:
    """Load a provider. If `operation` is given, the provider must support it."""
    provider = loader.load(find(name), "agentrun_provider", Provider)  # type: ignore[type-abstract]  # only for isinstance
    if provider.api_version != PROVIDER_API_VERSION:
        raise Rejected(
            f"the provider {name!r} is written for provider API {provider.api_version} and this "
            f"agentrun has {PROVIDER_API_VERSION}; update the older of the two"
        )
    if operation and capabilities(name, provider)[operation] == "unsupported":
        raise Rejected(
            f"{operation} is unsupported by the provider {name!r}; "
            "`agentrun providers` shows what each supports"
        )
    return provider


def capabilities(name: str, provider: Provider) -> dict[Operation, Support]:
    """All operations, each with its support."""
    with calling(name):
        declared = dict(provider.capabilities())
        for operation, support in declared.items():
            if operation not in OPERATIONS or support not in get_args(Support):
                raise ValueError(f"{operation!r}: {support!r} is not a capability")
    return {operation: declared.get(operation, "unsupported") for operation in OPERATIONS}


def require_report(answer: object) -> Report:
    if not isinstance(answer, Report):
        raise TypeError(f"a provider must answer with a Report, not {type(answer).__name__}")
    return answer


@contextmanager
def calling(name: str) -> Iterator[None]:
    """Turns a provider's crash into an error that names it."""
    try:
        yield
    except Rejected:
        raise
    except Exception as error:
        raise Rejected(
            f"the provider {name!r} raised {type(error).__name__}: {error}; "
            "try again, or report it to its author"
        ) from error
