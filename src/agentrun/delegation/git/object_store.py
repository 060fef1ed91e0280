"""An attempt's private git dir, which no sandbox can write to. The result is built in it.

It reads the user's repository as a git alternate. `keep` makes a result independent of that.
"""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agentrun._base.locations import state_dir
from agentrun._base.paths import within
from agentrun.delegation.git import history
from agentrun.delegation.git.client import Git, GitError, joined, quoted
from agentrun.delegation.git.repository import Repository, read

#: The name of the transport commit, in the store and in its bundle.
RESULT = "refs/heads/result"
GITLINK = "160000"
#: A path's entry in a git tree, as `MODE TYPE ID`.
TreeEntry = str


class ObjectStore:
    def __init__(
        self, folder: str, source: Repository, base: str, environ: Mapping[str, str]
    ) -> None:
        self.folder, self.source, self.base, self.environ = folder, source, base, environ
        source.borrow_snapshot(base)
        self.path = store_in(folder)
        self.objects = os.path.join(self.path, "objects")
        #: For folders that are not a repository yet.
        self.plain_git = Git.without_settings(folder, environ)
        create_git_dir(self.plain_git, self.path, source, source.object_dirs, bare=True)
        self.git = self.plain_git.using(GIT_DIR=self.path)
        self.entries = listing(self.git, base)

    def blob(self, entry: TreeEntry | None) -> bytes:
        is_blob = entry and not entry.startswith(GITLINK)
        return self.git.run("cat-file", "blob", entry.split()[2]) if entry and is_blob else b""

    def indexed(self) -> Git:
        """Reset the index to the base, and return the store's git."""
        self.git.run("read-tree", self.base)
        return self.git

    def write_tree(self, git: Git, entries: Mapping[str, TreeEntry | None]) -> str:
        """Change these entries of the store's index, and return its tree. None removes a path."""
        nothing = f"0 {'0' * len(self.base)}"
        removals_first = sorted(entries, key=lambda path: entries[path] is not None)
        lines = [f"{entries[path] or nothing}\t{path}" for path in removals_first]
        git.run("update-index", "-z", "--index-info", input=joined(lines))
        return git.text("write-tree")

    def keep(self, commit: str) -> str:
        """Make the commit survive a gc of the user's repository. Return the path of its bundle."""
        self.git.run("update-ref", RESULT, commit)
        bundle = os.path.join(self.folder, "result.bundle")
        self.git.run("bundle", "create", "--quiet", bundle, RESULT, f"^{self.base}")
        # agentrun's own clones, of URLs and on workers, never drop a commit.
        if not within(self.source.git_dir, os.path.realpath(state_dir(self.environ))):
            with contextlib.suppress(GitError, OSError):  # the bundle still has the result
                history.keep(self.git, self.objects, self.source, self.base, self.environ)
        return bundle


def store_in(folder: str) -> str:
    return os.path.join(folder, "git")


def create_git_dir(
    git: Git, path: str, source: Repository, object_dirs: Sequence[str], *, bare: bool = False
) -> Path:
    """Create a repository like `git clone --shared`, but with no remote. Shallow sources work."""
    flags = ["--bare"] if bare else []
    git.run("init", "-q", "--template=", f"--object-format={source.object_format}", *flags, path)
    git_dir = Path(path) if bare else Path(path, ".git")
    (git_dir / "info").mkdir(exist_ok=True)
    lines = "".join((quoted(each) if "\n" in each else each) + "\n" for each in object_dirs)
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(lines))
    if shallow := read(os.path.join(source.git_dir, "shallow")):
        (git_dir / "shallow").write_bytes(shallow)
    return git_dir


def listing(git: Git, commit: str) -> dict[str, TreeEntry]:
    records = (record.partition("\t") for record in git.records("ls-tree", "-r", "-z", commit))
    return {path: entry for entry, _, path in records}


class Difference(NamedTuple):
    """The modes of a path in two trees. None where it is absent."""

    old: str | None
    new: str | None


def differences(git: Git, old: str, new: str) -> dict[str, Difference]:
    """The paths that differ between two trees. A rename counts as both of its paths."""
    fields = git.records("diff-tree", "-r", "-z", "--no-renames", old, new)
    return {
        path: Difference(*(mode if int(mode) else None for mode in meta[1:].split()[:2]))
        for meta, path in zip(fields[::2], fields[1::2], strict=True)
    }
