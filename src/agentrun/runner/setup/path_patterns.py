"""Expands the patterns of `--deny-read`.

`glob` is not used: its `**` follows links without a limit, and it cannot find `app/[id]` itself.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from agentrun.errors import Rejected

MAX_MATCHES = 500
MAX_FOLDERS = 200_000


def is_pattern(path: str) -> bool:
    return "*" in path or "?" in path or "[" in path


def matches(pattern: str) -> list[str]:
    """The existing paths that the pattern matches or spells. `*` also matches a leading dot."""
    if not is_pattern(pattern):
        return [pattern] if os.path.exists(pattern) else []
    parts = [part for part in os.path.join(os.getcwd(), pattern).split("/") if part]
    while len(parts) > 1 and parts[-1] == "**":  # denying a folder denies all that is in it
        parts.pop()
    paths = ["/"]
    for part in parts:
        found: dict[str, None] = {}
        for path in (each for folder in paths for each in _expand(folder, part)):
            found[path] = None
            if len(found) > MAX_FOLDERS:
                cause = f"--deny-read {pattern} would search over {MAX_FOLDERS:,} folders"
                raise Rejected(cause, fix="write * in place of **", option="deny_read")
        paths = list(found)
    if len(paths := list(filter(os.path.exists, paths))) > MAX_MATCHES:
        cause = f"--deny-read {pattern} matches over {MAX_MATCHES} paths"
        raise Rejected(cause, fix="deny their folders, or use --strict-read", option="deny_read")
    return sorted(paths)


def _expand(folder: str, part: str) -> Iterator[str]:
    if part == "**":
        yield from (path for path, _, _ in os.walk(folder))
        return
    yield os.path.join(folder, part)
    if is_pattern(part):
        import fnmatch

        with suppress(OSError):
            yield from (os.path.join(folder, n) for n in fnmatch.filter(os.listdir(folder), part))
