"""Matches paths against ignore rules and against a scope, with git's own matcher.

Git runs in an empty tree with copies of the rule files, never in the workspace.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentrun._base.paths import within
from agentrun.delegation.git.client import joined
from agentrun.delegation.git.object_store import ObjectStore
from agentrun.delegation.workspace.scan import MAX_FILE_BYTES, Stamp, content, git_mode
from agentrun.errors import Rejected, about_option


def checked_scope(patterns: Sequence[str], root: str) -> tuple[str, ...]:
    """Validate and normalise the `--scope` patterns: `./src` becomes `/src`."""
    with about_option("scope"):
        checked = tuple(_checked(pattern, root) for pattern in patterns)
        if checked and all(pattern.startswith("!") for pattern in checked):
            raise Rejected("every --scope excludes, so nothing is left; put --scope '*' first")
    return checked


def out_of_scope(store: ObjectStore, scope: Sequence[str], paths: Sequence[str]) -> list[str]:
    """The paths outside the scope. The last pattern that matches a path or a parent decides.

    In a .gitignore, `!src/keys` does nothing after `src/`. Here it must, so each is matched alone.
    """
    if not (scope and paths):
        return []
    allowed: set[str] = set()
    for pattern in scope:
        matched = _matching(store, os.fsencode(pattern.removeprefix("!")), {}, paths)
        allowed = allowed - matched if pattern.startswith("!") else allowed | matched
    return [path for path in paths if path not in allowed]


def ignored(
    store: ObjectStore, root: str, stamps: Mapping[str, Stamp], paths: Sequence[str]
) -> set[str]:
    """The paths ignored by the workspace's .gitignore files or the user's rules, not its .git."""
    if not paths:
        return set()
    names = (f"{folder}.gitignore" for folder in {"", *folders_of(paths)})
    files = {
        name: content(root, name, stamp)
        for name in names
        if (stamp := stamps.get(name)) and git_mode(stamp) in ("100644", "100755")
        if stamp[1] <= MAX_FILE_BYTES
    }
    return _matching(store, store.source.ignore_rules, files, paths)


def folders_of(paths: Sequence[str]) -> set[str]:
    """Every parent folder of the paths, with a trailing slash."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and f"{path}/" not in folders:
            folders.add(f"{path}/")
    return folders


def _matching(
    store: ObjectStore, rules: bytes, files: Mapping[str, bytes], paths: Sequence[str]
) -> set[str]:
    with tempfile.TemporaryDirectory(prefix="match-", dir=store.path) as folder:
        (tree := Path(folder, "t")).mkdir()
        Path(folder, "rules").write_bytes(rules + b"\n")
        for name, text in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(text)
        settings = ("core.bare=false", "core.ignoreCase=false", f"core.excludesFile={folder}/rules")
        git = store.git.inside(str(tree)).using(*settings, GIT_WORK_TREE=str(tree))
        asked = joined([f"./{path}" for path in paths])  # or `:name` would be a magic pathspec
        found = git.records("check-ignore", "--no-index", "-z", "--stdin", input=asked, ok=(0, 1))
    return {path[2:] for path in found}


def _checked(pattern: str, root: str) -> str:
    sign = "!" if pattern.startswith("!") else ""
    body = pattern.removeprefix(sign).strip("\r\n")
    if "\n" in body or not body.strip() or body.startswith(("#", "!")):
        raise Rejected(
            f"--scope {pattern!r} is not one pattern; repeat --scope for each, "
            "and put \\ before a leading # or a second !"
        )
    if body in (".", "./", "/"):
        return f"{sign}*"
    if within(body, root) and root.count("/") > 1:
        inside = body.removeprefix(root) or "*"
        raise Rejected(f"--scope {pattern} is an absolute path; write --scope '{inside}'")
    first = body.split("/")[1] if body.startswith("/") else ""
    elsewhere = first and os.path.exists(f"/{first}") and not os.path.lexists(f"{root}/{first}")
    if elsewhere or ".." in body.split("/") or body.startswith("~/"):
        raise Rejected(
            f"--scope {pattern} leaves the repository; write it from the root, as in ./src/"
        )
    parts = body.split("/")
    return sign + "/".join(
        ["" if parts[0] == "." else parts[0], *(p for p in parts[1:] if p != ".")]
    )
