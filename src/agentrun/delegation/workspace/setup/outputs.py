"""Finds what setup made in a checkout, and which of that is a folder of dependencies."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from agentrun.delegation.workspace.patterns import folders_of
from agentrun.delegation.workspace.scan import Stamp, scan, touched
from agentrun.delegation.workspace.setup.sources import Sources

#: A folder below both limits is quick to copy, and not worth an overlay.
_MANY_FILES, _MANY_BYTES = 100, 1 << 20


class Unsavable(Exception):
    """Why the result of a setup cannot be reused."""


class Outputs(NamedTuple):
    #: The new files and folders, without their contents.
    made: list[str]
    #: The files that existed before: those of the commit, and git's settings and hooks.
    changed: list[str]
    removed: list[str]


def find_outputs(
    sources: Sources, after: Mapping[str, Stamp], git_before: Mapping[str, Stamp]
) -> Outputs:
    """`after` is a scan of the checkout after setup, and `git_before` one of `.git` before it."""
    root, made = sources.root, list[str]()
    for folder in sorted(sources.folders):
        path = f"{root}/{folder}".rstrip("/")
        if os.path.islink(path) or not os.path.isdir(path):
            raise Unsavable(f"it removed the tracked folder {folder}")
        old = {".git", *(name.rstrip("/") for name in sources.children[folder])}
        made += (folder + name for name in sorted(os.listdir(path)) if name not in old)
    changed = [path for path, stamp in sources.stamps.items() if after.get(path) != stamp]
    if os.path.realpath(git_dir := f"{root}/.git") != git_dir:
        raise Unsavable("it replaced .git")
    for name in touched(git_before, scan(git_dir)):
        if name == "config" or name.startswith(("hooks/", "info/")):
            changed.append(f".git/{name}")
        elif name != "index":
            raise Unsavable(f"it changed .git/{name}")
    removed = {path for path in changed if not os.path.lexists(f"{root}/{path}")}
    return Outputs(made, [path for path in changed if path not in removed], sorted(removed))


def dependency_folders(
    before: Collection[str], after: Mapping[str, Stamp], trackable: Collection[str]
) -> list[str]:
    """The large new folders, such as node_modules, of which git would track nothing."""
    old, sizes = folders_of(list(before)), defaultdict[str, list[int]](list)
    for path, stamp in after.items():
        above = (path[:at] for at, letter in enumerate(path) if letter == "/")
        if top := next((folder for folder in above if f"{folder}/" not in old), None):
            sizes[top].append(stamp[1])
    tracked = folders_of(list(trackable))
    return sorted(
        top
        for top, each in sizes.items()
        if len(each) >= _MANY_FILES or sum(each) >= _MANY_BYTES
        if f"{top}/" not in tracked and top not in before
    )
