"""Starts this same agentrun again, from a wheel or from a frozen binary."""

import sys

FROZEN: bool = getattr(sys, "frozen", False)


def command(*args: str) -> list[str]:
    """Build the argv. `-P` keeps the working directory, where an agent writes, off `sys.path`."""
    return [sys.executable, *args] if FROZEN else [sys.executable, "-P", "-m", "agentrun", *args]
