"""Merges two trees in a temporary repository, as `git cherry-pick` would."""

import tempfile
from typing import NamedTuple

from agentrun.delegation.git.checkout import NO_CONVERSION
from agentrun.delegation.git.client import GitError
from agentrun.delegation.git.working_tree import WorkingTree, unmerged


class Merge(NamedTuple):
    #: None if there is a conflict.
    tree: str | None
    conflicts: list[str]


def merge(files: WorkingTree, base: str, ours: str, theirs: str) -> Merge:
    """Add to `ours` the change from `base` to `theirs`."""
    (files.git_dir / "info/attributes").write_text(NO_CONVERSION)
    folder = tempfile.mkdtemp(dir=files.folder)  # git writes only the changed files there
    git = files.private.inside(folder).using(GIT_WORK_TREE=folder, GIT_INDEX_FILE=f"{folder}.index")
    git.run("read-tree", ours)
    try:  # `git merge-tree` can do this only since git 2.40
        git.run("merge-recursive", base, "--", ours, theirs)
    except GitError as error:
        if error.exit_code != 1:
            raise
        if not (conflicts := unmerged(git)) and error.fix:  # the disk is full
            raise
        return Merge(None, conflicts)
    return Merge(git.text("write-tree", "--missing-ok"), [])
