"""Formats numbers and times for people. Times are in the local time zone."""

import time

from agentrun._base.times import seconds


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def duration(ms: float) -> str:
    if ms < 9950:
        return f"{ms / 1000:.1f}s"
    minutes, second = divmod(round(ms / 1000), 60)
    hours, minute = divmod(minutes, 60)
    return (
        f"{hours}h {minute:02}m" if hours else f"{minute}m {second:02}s" if minute else f"{second}s"
    )


def amount(count: int) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1000:.1f}k" if count < 999_950 else f"{count / 1e6:,.1f}M"


def clock(seconds: float, format: str = "%H:%M") -> str:
    return time.strftime(format, time.localtime(seconds))


def elapsed(start: str, stamp: str) -> str:
    """The time between two stamps in minutes and seconds, as in `12:05`."""
    return "{}:{:02}".format(*divmod(max(0, int(seconds(stamp) - seconds(start))), 60))


def percent(share: float | None) -> str:
    """Rounded down, so that 100% means all."""
    return "–" if share is None else f"{int(round(share * 100, 6))}%"
