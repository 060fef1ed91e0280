"""Reports path patterns that match nothing in the base, since most of those are misspelt."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing

from agentrun._base.paths import within_any
from agentrun.delegation.git.client import Git
from agentrun.delegation.git.object_store import GITLINK, listing
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.phrases import named
from agentrun.delegation.workspace.patterns import folders_of, matching
from agentrun.errors import Rejected, closest
from agentrun.runner.setup.scratch import Scratch

_WILDCARD = re.compile(r"[*?[]")


def pattern_warnings(
    flag: str, patterns: Sequence[str], source: Repository, base: str
) -> Iterator[str]:
    """A pattern may be meant for a new file, so it gets a warning only if it looks like a slip."""
    files = list(listing(source.git, base)) if patterns else []
    paths = {*files, *folders_of(files)}
    unmatched = _unmatched(patterns, files, paths, source)
    allowing = [pattern for pattern in patterns if not pattern.startswith("!")]
    for pattern in unmatched:
        cause, body = f"{flag} {pattern!r} matches no file of the base", pattern.removeprefix("!")
        if re.search(r"[,;{]|\S\s+\S", body):
            yield f"{cause}; it is one pattern and not a list, so repeat {flag} for each"
        elif meant := _corrected(body, paths):
            yield f"{cause} (did you mean {pattern.removesuffix(body) + meant!r}?)"
        elif {*allowing} <= {*unmatched} and not re.search(r"(^|/)[^/*?[]*\.\w+$", body):
            yield f"{cause}, so it can apply only to new files"


def require_key_files(
    patterns: Sequence[str], copy: Sequence[str], source: Repository, base: str
) -> None:
    """Reject a `--setup-key` that matches nothing. Some of its patterns may wait for a new file."""
    if not (wanted := [pattern for pattern in dict.fromkeys(patterns) if pattern[0] != "!"]):
        return
    entries = listing(source.git, base)
    files = [*entries, *copy]
    paths = {*files, *folders_of(files)}
    unlisted = (*copy, *(path for path in entries if entries[path].startswith(GITLINK)))
    if any(within_any(pattern.lstrip("/"), unlisted) for pattern in wanted):
        return
    if paths.isdisjoint(wanted) and _unmatched(wanted, files, paths, source) == wanted:
        meant = next(filter(None, (_corrected(pattern, paths) for pattern in wanted)), None)
        raise Rejected(
            f"--setup-key {named(wanted)} matches no file of the base",
            fix=f"did you mean {meant!r}?" if meant else "name a committed file, or drop it",
            option="setup_key",
        )


def _unmatched(
    patterns: Sequence[str], files: Sequence[str], paths: set[str], source: Repository
) -> list[str]:
    bodies = {pattern: pattern.removeprefix("!") for pattern in patterns}
    unknown = [p for p, body in bodies.items() if not {body.lstrip("/"), f"{body}/"} & paths]
    if not unknown:
        return []
    with closing(Scratch(source.git.env)) as scratch:
        git = Git.without_settings(scratch.tmp, source.git.env).using(GIT_DIR=scratch.tmp)
        git.run("init", "-q", "--bare", "--template=")
        return [p for p in unknown if not matching(git, bodies[p], files)]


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
