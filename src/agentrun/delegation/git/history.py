"""Keeps the history that results are based on, so that a gc of the user's repository loses none.

    history/DIGEST/kept/objects/    one repository's objects, shared by all of its results
    history/DIGEST/kept/bases/ID    an empty file for each commit whose history is there
    history/DIGEST/kept/linked      exists if the objects began as hard links to the user's

A result's object store names that folder as a git alternate. A writer locks DIGEST.
"""

import contextlib
import fcntl
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from agentrun._base.locations import make_state_dir
from agentrun._base.locks import lockable
from agentrun.delegation.git.client import Git
from agentrun.delegation.git.repository import Repository, read

FOLDER = "history"


def keep(git: Git, objects: str, source: Repository, base: str, environ: Mapping[str, str]) -> None:
    """Add the base's history. `git` and `objects` belong to the object store that will use it."""
    # A clone that was deepened has older commits than those that its earlier bases brought.
    key = (source.git_dir, source.object_format, read(os.path.join(source.git_dir, "shallow")))
    name = hashlib.sha256(ascii(key).encode()).hexdigest()[:24]
    folder = os.path.realpath(make_state_dir(environ, FOLDER, name))
    with lockable(folder) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kept = Path(folder, "kept")
        for part in ("objects/pack", "bases"):
            (kept / part).mkdir(parents=True, exist_ok=True)
        with open(os.path.join(objects, "info/alternates"), "a") as alternates:
            alternates.write(os.path.relpath(kept / "objects", objects) + "\n")  # it may be moved
        bases = os.listdir(kept / "bases")
        if not bases:
            with contextlib.suppress(OSError):  # another file system, or a repack is under way
                for each in source.object_dirs:
                    _link_objects(each, str(kept / "objects"))
                (kept / "linked").touch()
        if base not in bases:
            if bases or not (kept / "linked").exists():
                _add_missing(git, kept, source, base, bases)
            (kept / "bases" / base).touch()


def used_by(store: Path) -> Path | None:
    """The kept history that an object store depends on."""
    found = re.search(rb"(?m)^\.\./.*(?=/objects$)", read(str(store / "objects/info/alternates")))
    return (store / "objects" / os.fsdecode(found[0])).resolve() if found else None


def _add_missing(git: Git, kept: Path, source: Repository, base: str, bases: list[str]) -> None:
    """Without hard links, what a remote has is left out: that may be gigabytes."""
    known = list(bases)
    if not (kept / "linked").exists():
        known += source.git.text("for-each-ref", "--format=%(objectname)", "refs/remotes").split()
    revisions = "".join([f"{base}\n", *(f"^{commit}\n" for commit in known)])
    listing = ("--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing")
    needed = git.text("rev-list", *listing, "--stdin", input=revisions)
    # After a rebase the commits are new, but most of their files are kept already.
    in_kept = git.using(GIT_OBJECT_DIRECTORY=str(kept / "objects"))
    answers = in_kept.text("cat-file", "--batch-check=%(objectname)", input=needed)
    if missing := re.findall(r"(?m)^(\w+) missing$", answers):
        pack = str(kept / "objects/pack/pack")
        git.run("pack-objects", "--quiet", "--window=0", pack, input="\n".join([*missing, ""]))


def _link_objects(source: str, target: str) -> None:
    """Hard-link all objects. This uses no space, and is safe since git never rewrites an object.

    Loose objects go first, since a repack moves them into a pack and not the other way.
    """
    for name in [*filter(re.compile("[0-9a-f]{2}").fullmatch, os.listdir(source)), "pack"]:
        os.makedirs(f"{target}/{name}", exist_ok=True)
        for file in os.listdir(f"{source}/{name}"):
            if re.fullmatch(r"[0-9a-f]+|[^.]+\.(pack|idx)", file):
                with contextlib.suppress(FileExistsError):
                    os.link(f"{source}/{name}/{file}", f"{target}/{name}/{file}")
