"""Matches paths against ignore rules and against a scope, with git's own matcher.

Git runs in an empty tree with copies of the rule files, never in the workspace.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from agentrun._base.paths import within
from agentrun.delegation.git.client import Git, joined
from agentrun.delegation.git.object_store import ObjectStore
from agentrun.delegation.workspace.scan import MAX_FILE_BYTES, Stamp, content, git_mode
from agentrun.errors import Rejected, about_option


def checked_scope(patterns: Sequence[str], root: str, option: str = "scope") -> tuple[str, ...]:
    """Validate and normalise the patterns of that option: `./src` becomes `/src`."""
    flag = f"--{option.replace('_', '-')}"
    with about_option(option):
        checked = tuple(_checked(pattern, root, flag) for pattern in patterns)
        if checked and all(pattern.startswith("!") for pattern in checked):
            raise Rejected(f"every {flag} excludes, so nothing is left; put {flag} '*' first")
    return checked


def out_of_scope(store: ObjectStore, scope: Sequence[str], paths: Sequence[str]) -> list[str]:
    if not (scope and paths):
        return []
    allowed = in_scope(store.git, scope, paths)
    return [path for path in paths if path not in allowed]


def in_scope(git: Git, scope: Sequence[str], paths: Sequence[str]) -> set[str]:
    """The paths that the patterns select. The last one that matches a path or a parent decides.

    In a .gitignore, `!src/keys` does nothing after `src/`. Here it must, so it is matched apart.
    """
    allowed: set[str] = set()
    for excludes, group in groupby(scope, lambda pattern: pattern.startswith("!")):
        matched = matching(git, "\n".join(pattern.removeprefix("!") for pattern in group), paths)
        allowed = allowed - matched if excludes else allowed | matched
    return allowed


def matching(git: Git, pattern: str, paths: Sequence[str]) -> set[str]:
    """The paths that a pattern matches. `git` names a private repository in its `GIT_DIR`."""
    return _matching(git, os.fsencode(pattern), {}, paths)


def ignored(
    store: ObjectStore,
    root: str,
    stamps: Mapping[str, Stamp],
    paths: Sequence[str],
    also: Iterable[str] = (),
) -> set[str]:
    """The paths ignored by the workspace's .gitignore files or the user's rules, not its .git.

    The files and folders in `also` are ignored too, unless one of those rules includes them.
    """
    if not paths:
        return set()
    names = (f"{folder}.gitignore" for folder in {"", *folders_of(paths)})
    files = {
        name: content(root, name, stamp)
        for name in names
        if (stamp := stamps.get(name)) and git_mode(stamp) in ("100644", "100755")
        if stamp[1] <= MAX_FILE_BYTES
    }
    literal = (re.sub(r"([][*?\\ ])", r"\\\1", path) for path in also if path.isprintable())
    defaults = os.fsencode("".join(f"/{path}\n" for path in literal))
    return _matching(store.git, defaults + store.source.ignore_rules, files, paths)


def folders_of(paths: Sequence[str]) -> set[str]:
    """Every parent folder of the paths, with a trailing slash."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and f"{path}/" not in folders:
            folders.add(f"{path}/")
    return folders


def _matching(git: Git, rules: bytes, files: Mapping[str, bytes], paths: Sequence[str]) -> set[str]:
    with tempfile.TemporaryDirectory(prefix="match-", dir=git.env["GIT_DIR"]) as folder:
        (tree := Path(folder, "t")).mkdir()
        Path(folder, "rules").write_bytes(rules + b"\n")
        for name, text in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(text)
        settings = ("core.bare=false", "core.ignoreCase=false", f"core.excludesFile={folder}/rules")
        git = git.inside(str(tree)).using(*settings, GIT_WORK_TREE=str(tree))
        asked = joined([f"./{path}" for path in paths])  # or `:name` would be a magic pathspec
        found = git.records("check-ignore", "--no-index", "-z", "--stdin", input=asked, ok=(0, 1))
    return {path[2:] for path in found}


def _checked(pattern: str, root: str, flag: str) -> str:
    sign = "!" if pattern.startswith("!") else ""
    body = pattern.removeprefix(sign).strip("\r\n")
    if "\n" in body or not body.strip() or body.startswith(("#", "!")):
        raise Rejected(
            f"{flag} {pattern!r} is not one pattern; repeat {flag} for each, "
            "and put \\ before a leading # or a second !"
        )
    if {*body.split("/")} <= {"", "."}:
        return f"{sign}*"
    if within(body, root) and root.count("/") > 1:
        inside = body.removeprefix(root) or "*"
        raise Rejected(f"{flag} {pattern} is an absolute path; write {flag} '{inside}'")
    first = body.split("/")[1] if body.startswith("/") else ""
    elsewhere = first and os.path.exists(f"/{first}") and not os.path.lexists(f"{root}/{first}")
    if elsewhere or ".." in body.split("/") or body.startswith("~/"):
        raise Rejected(
            f"{flag} {pattern} leaves the repository; write it from the root, as in ./src/"
        )
    parts = body.split("/")
    return sign + "/".join(
        ["" if parts[0] == "." else parts[0], *(p for p in parts[1:] if p != ".")]
    )
