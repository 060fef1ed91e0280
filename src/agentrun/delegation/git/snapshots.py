"""Saves the user's uncommitted files as a snapshot: a commit on HEAD that is not in their clone.

    snapshots/COMMIT/objects/pack/    every object that the commit adds to its parent

`Repository.resolve` finds a snapshot by its id. The same files always give the same id.
"""

import os
from pathlib import Path

from agentrun.delegation.git import commits
from agentrun.delegation.git.client import Git
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.git.working_tree import WorkingTree

_MESSAGE = b"""\
Add uncommitted changes

These are the staged, unstaged and untracked files that an agent was given
with `agentrun delegate --include-uncommitted`.
"""


def save(files: WorkingTree, source: Repository, head: str) -> str:
    """Commit what is staged in `files`. Return `head` itself if that is no change."""
    parent, tree = commits.read(files.private, head), files.write_tree()
    if tree == parent.tree:
        return head
    name, email = source.identity()
    person = parent.committer._replace(name=name, email=email)
    commit = commits.write(files.private, commits.Commit(tree, (head,), person, person, _MESSAGE))
    (draft := Path(files.folder, "snapshot", "objects/pack")).mkdir(parents=True)
    # Staged files are packed too: the user's gc removes them once they are unstaged.
    flags = ("--quiet", "--revs", "--window=0")
    files.private.run("pack-objects", *flags, f"{draft}/pack", input=f"{commit}\n^{head}\n")
    folder = Path(files.folder).with_name(commit)
    try:
        draft.parents[1].rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
        os.utime(folder)  # for `gc`
    return commit


def copy_into(git: Git, objects: str) -> None:
    """Add a snapshot's objects to a repository that has its parent."""
    for pack in Path(objects, "pack").glob("*.pack"):
        with pack.open("rb") as file:
            git.run("unpack-objects", "-q", input=file)
