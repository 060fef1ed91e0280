"""Helpers for the bundled runtimes that read a CLI's settings."""

from collections.abc import Mapping
from typing import Any

from agentrun.plugin import Json, Key, ProtocolName, Rejected, Service
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI

_PLAIN = {each.protocol: each for each in (ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI)}
#: The API version that some clients expect at the end of a base URL, and the vendor's SDK does not.
VERSIONS = {"messages": "/v1", "gemini": "/v1beta"}


def table(value: Any, *path: str) -> Json:
    """Read an object at a path. Anything else gives an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, Mapping) else {}


def strings(value: Any, *path: str) -> dict[str, str]:
    """Read an object's plain values as text."""
    found = table(value, *path).items()
    plain = {name: item for name, item in found if isinstance(item, str | int | float)}
    return {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in plain.items()}


def is_on(environ: Mapping[str, str], name: str) -> bool:
    return environ.get(name, "").strip().lower() in ("1", "true", "yes", "on")


def header_pairs(lines: list[str], variable: str) -> dict[str, str]:
    pairs = [line.partition(":") for line in lines if line.strip()]
    if not all(colon for _, colon, _ in pairs):
        raise unsupported(f"{variable} has a part with no colon", "write each as `Name: value`")
    return {name.strip(): value.strip() for name, _, value in pairs}


def custom_service(name: str, protocol: ProtocolName, *variables: str) -> Service:
    """A server that the user has defined. It gets no key of a vendor, unless `variables` say so."""
    plain = _PLAIN[protocol]
    header, prefix = plain.keys[0].header, plain.keys[0].prefix
    keys = tuple(Key(variable, header, prefix) for variable in variables or [""])
    return Service(name, protocol, plain.base_url, keys, needs_url=True, needs_key=bool(variables))


def unsupported(cause: str, fix: str = "name a service with --service or --base-url") -> Rejected:
    return Rejected(cause, fix=fix, failure="incompatible")
