"""Reads from an error response how long to wait before a call may succeed."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from agentrun.gateway.protocols.base import Json, object_at
from agentrun.plugin import number, objects, text

_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def retry_after(status: int, headers: Mapping[str, str], error: Json) -> float | None:
    """Seconds until a call may succeed, from the most direct source available."""
    metadata = object_at(error, "metadata")
    # A router may pass on the provider's headers inside the error.
    relayed = {name.lower(): str(value) for name, value in object_at(metadata, "headers").items()}
    headers = {**relayed, **headers}
    milliseconds = _seconds(headers.get("retry-after-ms"))
    delays = (_seconds(text(detail, "retryDelay")) for detail in objects(error, "details"))
    sources = (
        number(error, "resets_in_seconds"),
        _until(error.get("resets_at", metadata.get("resets_at"))),
        None if milliseconds is None else milliseconds / 1000,
        _until(headers.get("retry-after")),
        *delays,
        max(_resets(headers), default=None) if status == 429 else None,
    )
    return next((round(wait, 3) for wait in sources if wait is not None), None)


def _resets(headers: Mapping[str, str]) -> Iterator[float]:
    """Seconds until each exhausted limit resets. Servers also list limits that have room left."""
    for name, value in headers.items():
        if "ratelimit" in name and "reset" in name:
            remaining = headers.get(name.replace("reset", "remaining"), "0")
            status = headers.get(name.replace("reset", "status"), "rejected")
            if (remaining, status) == ("0", "rejected") and (wait := _until(value)) is not None:
                yield wait


def _until(value: object) -> float | None:
    """Seconds from a duration, a Unix time in seconds or milliseconds, or a date."""
    seconds = _seconds(value) if isinstance(value, str) else number(value)
    if seconds is None:
        seconds = _timestamp(value) if isinstance(value, str) else None
    elif seconds < 1e9:
        return seconds
    elif seconds >= 1e12:
        seconds /= 1000
    return None if seconds is None else max(0.0, seconds - time.time())


def _seconds(value: str | None) -> float | None:
    """Parse `12`, `1.5s` or `6m0s`."""
    if value is None or len(value) > 40:
        return None
    with suppress(ValueError):
        return number(float(value))
    parts = re.findall(r"(\d+(?:\.\d+)?)(ms|h|m|s)", value)
    if not parts or "".join(map("".join, parts)) != value:
        return None
    return number(sum(float(amount) * _UNITS[unit] for amount, unit in parts))


def _timestamp(value: str) -> float | None:
    from email.utils import parsedate_to_datetime

    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return parse(value).timestamp()
    return None
