"""Formats lists and counts for messages."""

from collections.abc import Sequence

_MAX_LISTED_PATHS = 5


def named(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MAX_LISTED_PATHS} more" if len(paths) > _MAX_LISTED_PATHS else ""
    return ", ".join(paths[:_MAX_LISTED_PATHS]) + more


def first_of(names: Sequence[str], most: int) -> list[str]:
    """At most that many names, and then how many are left out."""
    return [*names[:most], *([f"… and {len(names) - most} more"] if len(names) > most else [])]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
