"""Reads the user's files into a git tree, as `git add` would, and writes nothing to their clone.

Their git runs with their settings, so line endings and filters apply. It gets a copy of the index,
and an object folder in the state dir.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from agentrun._base.locations import make_state_dir
from agentrun._base.locks import lockable
from agentrun.delegation.git.client import Git, joined
from agentrun.delegation.git.object_store import create_git_dir
from agentrun.delegation.git.repository import SNAPSHOTS, Repository
from agentrun.delegation.phrases import named
from agentrun.errors import Rejected, reject_os_error

#: Starts the name of a temporary folder among the snapshots.
DRAFT_PREFIX = "tmp"
_SETTINGS = (
    *(f"core.hooksPath={os.devnull}", "core.safecrlf=false", "core.ignoreStat=false"),
    *("core.splitIndex=false", "index.sparse=false"),
)


class WorkingTree:
    def __init__(self, source: Repository, folder: str) -> None:
        self.root, self.folder = source.root, folder
        plain = Git.without_settings(folder, source.git.env)
        self.git_dir = create_git_dir(plain, f"{folder}/git", source, source.object_dirs, bare=True)
        #: Git in the temporary repository, without the user's settings or files.
        self.private = plain.using(GIT_DIR=str(self.git_dir))
        index, objects = f"{folder}/index", f"{self.git_dir}/objects"
        self.git = source.git.using(*_SETTINGS, GIT_INDEX_FILE=index, GIT_OBJECT_DIRECTORY=objects)
        own = os.path.join(source.root, source.git.text("rev-parse", "--git-path", "index"))
        with suppress(FileNotFoundError):  # with its time, by which git finds the latest edits
            shutil.copy2(own, index)
        self._entries: dict[str, dict[str, os.DirEntry[str]]] = {}
        if paths := unmerged(self.git):
            cause = f"{source.root} has unresolved conflicts in {named(paths)}"
            raise Rejected(cause, fix="resolve them first")

    def status(self, *, untracked: bool) -> list[tuple[str, str]]:
        """Each path that `git status` lists, after its two letters."""
        flags = ("--porcelain", "-z", "--no-renames", "-uall" if untracked else "-uno")
        return [(record[:2], record[3:]) for record in self.git.records("status", *flags)]

    def stage(self, status: Collection[tuple[str, str]]) -> None:
        """Stage these results of `status`, except nested repositories."""
        self._update("--force-remove", paths=[path for code, path in status if code[1] == "D"])
        changed = [path for code, path in status if code[1] not in " D" and path[-1] != "/"]
        self._update("--add", "--remove", "--replace", paths=changed)

    def unstage(self, paths: Collection[str], commit: str) -> None:
        if paths:
            git = self.git.using(GIT_LITERAL_PATHSPECS="1")
            flags = ("--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            git.run("reset", *flags, commit, input=joined(paths))

    def stage_all(self, also: Iterable[str]) -> set[str]:
        """Stage each tracked file, also if its edits are hidden, and the files among `also`.

        Return the paths that a sparse checkout leaves out.
        """
        tags = {record[2:]: record[0] for record in self.git.records("ls-files", "-v", "-z")}
        skipped = {path for path, tag in tags.items() if tag in "Ss"}
        absent = {path for path in skipped if not self.entry(path)}
        self._update("--no-assume-unchanged", paths=[p for p, tag in tags.items() if tag.islower()])
        self._update("--no-skip-worktree", paths=skipped - absent)
        untracked = [("??", path) for path in also if path not in tags and self._is_file(path)]
        self.stage([*self.status(untracked=False), *untracked])
        return absent

    def write_tree(self) -> str:
        return self.git.text("write-tree", "--missing-ok")

    def entry(self, path: str) -> os.DirEntry[str] | None:
        """What is at exactly this path. No link is followed, and case matters on every system."""
        folder, _, name = path.rpartition("/")
        if folder not in self._entries:
            parent = folder and self.entry(folder)
            is_real = not folder or (parent and parent.is_dir(follow_symlinks=False))
            found = os.scandir(os.path.join(self.root, folder)) if is_real else ()
            self._entries[folder] = {entry.name: entry for entry in found}
        return self._entries[folder].get(name)

    def _is_file(self, path: str) -> bool:
        return bool((entry := self.entry(path)) and (entry.is_symlink() or entry.is_file()))

    def _update(self, *flags: str, paths: Collection[str]) -> None:
        if paths:
            self.git.run("update-index", *flags, "-z", "--stdin", input=joined(paths))


@contextmanager
def working_tree(source: Repository) -> Iterator[WorkingTree]:
    if not source.has_checkout:
        raise Rejected(f"{source.root} has no working tree", fix="name a clone with --repo")
    parent = os.path.realpath(make_state_dir(source.git.env, SNAPSHOTS))
    with (
        reject_os_error(f"cannot copy the files of {source.root} to {parent}"),
        lockable(parent) as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_SH)  # against `gc`
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=parent) as folder:
            yield WorkingTree(source, folder)


def unmerged(git: Git) -> list[str]:
    records = git.records("ls-files", "--unmerged", "-z")
    return list(dict.fromkeys(record.partition("\t")[2] for record in records))
