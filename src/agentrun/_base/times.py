"""Converts between seconds since the epoch and the time stamps of events."""

from datetime import UTC, datetime


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def stamp_of(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
