"""Warns about path patterns that match nothing in the base, since most of those are misspelt."""

import re
import tempfile
from collections.abc import Iterator, Sequence

from agentrun.delegation.git.client import Git
from agentrun.delegation.git.object_store import listing
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.workspace.patterns import folders_of, matching
from agentrun.errors import closest

_WILDCARD = re.compile(r"[*?[]")


def pattern_warnings(
    flag: str, patterns: Sequence[str], source: Repository, base: str
) -> Iterator[str]:
    """A pattern may be meant for a new file, so it gets a warning only if it looks like a slip."""
    files = list(listing(source.git, base)) if patterns else []
    paths = {*files, *folders_of(files)}
    bodies = {pattern: pattern.removeprefix("!") for pattern in patterns}
    unknown = [p for p, body in bodies.items() if not {body.lstrip("/"), f"{body}/"} & paths]
    if not unknown:
        return
    with tempfile.TemporaryDirectory(prefix="agentrun-") as folder:
        git = Git.without_settings(folder, source.git.env).using(GIT_DIR=folder)
        git.run("init", "-q", "--bare", "--template=")
        unmatched = [p for p in unknown if not matching(git, bodies[p], files)]
    allowing = [pattern for pattern in patterns if not pattern.startswith("!")]
    for pattern in unmatched:
        cause, body = f"{flag} {pattern!r} matches no file of the base", bodies[pattern]
        if re.search(r"[,;{]|\S\s+\S", body):
            yield f"{cause}; it is one pattern and not a list, so repeat {flag} for each"
        elif meant := _corrected(body, paths):
            yield f"{cause} (did you mean {pattern.removesuffix(body) + meant!r}?)"
        elif {*allowing} <= {*unmatched} and not re.search(r"(^|/)[^/*?[]*\.\w+$", body):
            yield f"{cause}, so it can apply only to new files"


def _corrected(pattern: str, paths: set[str]) -> str | None:
    """The pattern with each misspelt name replaced by the nearest one in its folder."""
    parent, rest = "", pattern.replace("\\", "/").lstrip("/")
    anywhere = "/" not in rest.rstrip("/") and not pattern.startswith("/")
    while rest:
        name, slash, after = rest.partition("/")
        if _WILDCARD.search(name):
            break
        below = (path.removeprefix(parent) for path in paths if path.startswith(parent))
        if anywhere:
            below = (path[path.rfind("/", 0, -1) + 1 :] for path in paths)
        names = {each.lower(): each for each in sorted(below) if "/" not in each[:-1]}
        folders = [each for each in names if each.endswith("/")]
        if parent + name + slash in paths:
            parent += name + slash
        elif near := (not slash and closest(name.lower(), names)) or closest(
            f"{name.lower()}/", folders
        ):
            parent += names[near]
        else:
            break
        rest = after
    corrected = pattern[: pattern.startswith("/")] + parent + rest
    return corrected if corrected.rstrip("/") != pattern.rstrip("/") else None
