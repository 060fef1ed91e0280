"""Reads a field of someone else's JSON. One that is missing, or of another type, is unknown."""

from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]
_MAX = 1 << 53  # the largest integer that every JSON reader keeps exact


def text(value: object, *path: str) -> str | None:
    found = _at(value, path)
    return found if isinstance(found, str) else None


def count(value: object, *path: str) -> int | None:
    """A whole number that is not negative."""
    found = _at(value, path)
    return found if type(found) is int and 0 <= found <= _MAX else None


def number(value: object, *path: str) -> float | None:
    """A finite number that is not negative."""
    found = _at(value, path)
    return float(found) if type(found) in (int, float) and 0 <= found <= _MAX else None


def objects(value: object, *path: str) -> list[dict[str, Any]]:
    """The objects in a list."""
    found = _at(value, path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
