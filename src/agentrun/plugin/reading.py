"""Reads a field at a path in untrusted JSON. A missing or wrongly typed field gives None."""

from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]
_MAX = 1 << 53  # the largest integer that every JSON reader keeps exact


def text(value: object, *path: str) -> str | None:
    found = _at(value, path)
    return found if isinstance(found, str) else None


def count(value: object, *path: str) -> int | None:
    """Read an integer that is not negative."""
    found = _at(value, path)
    return found if type(found) is int and 0 <= found <= _MAX else None


def number(value: object, *path: str) -> float | None:
    """Read a finite number that is not negative."""
    found = _at(value, path)
    return float(found) if type(found) in (int, float) and 0 <= found <= _MAX else None


def objects(value: object, *path: str) -> list[dict[str, Any]]:
    """Read the objects in a list, skipping other items. Empty if there is no list."""
    found = _at(value, path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
