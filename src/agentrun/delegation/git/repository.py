"""Read-only access to the user's repository, which receipts call the canonical one."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agentrun._base.locations import state_dir
from agentrun.delegation.git.client import Git, GitError, quoted
from agentrun.errors import Rejected, nearest

#: The folder in the state dir that `snapshots.py` writes to.
SNAPSHOTS = "snapshots"
_FALLBACK_IDENTITY = ("agentrun", "agentrun@localhost")
_MAX_LINKS = 6  # git follows alternates no deeper


class Ref(NamedTuple):
    id: str
    #: The ref that it points to, if it is symbolic as `origin/HEAD` is.
    target: str = ""


class Repository:
    def __init__(self, folder: str, environ: Mapping[str, str]) -> None:
        if not os.path.isdir(folder):
            cause = f"the repository {folder} is not a folder"
            raise Rejected(cause, fix="name one with --repo", option="repo")
        git = Git.as_user(folder, environ)
        asked = ("--is-inside-work-tree", "--show-object-format", "--git-common-dir")
        try:
            inside, self.object_format, common = git.text("rev-parse", *asked).split("\n", 2)
        except GitError:
            real = Path(os.path.realpath(folder))
            markers = (real / "HEAD", *(each / ".git" for each in (real, *real.parents)))
            if any(map(os.path.lexists, markers)):
                raise  # git says why it refuses this repository
            cause, fix = f"{folder} is not in a git repository", "run from one, or pass --repo"
            raise Rejected(cause, fix=fix, option="repo") from None
        self.git_dir = os.path.realpath(os.path.join(folder, common))
        self.has_checkout = inside == "true"
        top = git.text("rev-parse", "--show-toplevel") if self.has_checkout else self.git_dir
        self.root = os.path.realpath(top)
        self.git = git.inside(self.root)

    @cached_property
    def object_dirs(self) -> list[str]:
        """The object folder, followed by its alternates."""
        return list(dict.fromkeys(_alternates(os.path.join(self.git_dir, "objects"), _MAX_LINKS)))

    @cached_property
    def refs(self) -> dict[str, Ref]:
        """The branches, remote-tracking branches and tags, as they were when first asked for."""
        format = "--format=%(refname) %(objectname) %(symref)"
        rows = self.git.text("for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags")
        fields = (row.split(" ") for row in rows.split("\n") if row)
        refs = {name: Ref(id, target) for name, id, target in fields}
        if not self.has_checkout:  # the clone of a URL has the default branch only under origin/
            head = self.git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
            remote = head.replace("refs/heads/", "refs/remotes/origin/", 1)
            if head not in refs and remote in refs:
                refs[head] = refs[remote]
                refs.setdefault("refs/remotes/origin/HEAD", Ref(refs[remote].id, remote))
        return refs

    def snapshot_objects(self, commit: str) -> str | None:
        """The commit's object folder, if it is a snapshot of uncommitted files."""
        folder = os.path.join(state_dir(self.git.env), SNAPSHOTS, commit, "objects")
        if not (re.fullmatch("[0-9a-f]{40,64}", commit) and os.path.isdir(folder)):
            return None
        # A snapshot that the user has merged is a commit of their own.
        merged = self.git.text("merge-base", commit, "HEAD", ok=(0, 1, 128)) == commit
        return None if merged else os.path.realpath(folder)

    def borrow_snapshot(self, commit: str) -> None:
        """If the commit is a snapshot, read its objects as the repository's own from now on."""
        if (folder := self.snapshot_objects(commit)) and folder not in self.object_dirs:
            self.object_dirs.append(folder)
            self.git = self.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(folder))

    def committed(self, commit: str) -> str:
        """The user's own commit under a snapshot. Any other commit is returned as it is."""
        return self.resolve(f"{self.resolve(commit)}^") if self.snapshot_objects(commit) else commit

    def resolve(self, base: str) -> str:
        self.borrow_snapshot(base)
        if commit := self.git.commit(base):
            return commit
        if base == "HEAD":
            raise Rejected(f"{self.root} has no commit yet; make one to start from")
        names = self.git.text("for-each-ref", "--count=2000", "--format=%(refname:short)").split()
        raise Rejected(
            f"--base {base} is not a commit of {self.root}{nearest(base, names)}",
            fix="fetch it, or name another",
            option="base",
        )

    def require_objects(self, commit: str) -> None:
        """Reject a partial clone that lacks files of the commit. A workspace cannot fetch them."""
        partial = r"^(extensions\.partialclone|remote\..*\.promisor)$"
        if self.git.text("config", "--get-regexp", partial, ok=(0, 1)):
            listed = self.git.text("rev-list", "--objects", "--no-walk", "--missing=print", commit)
            if "\n?" in listed:
                raise Rejected(
                    f"{self.root} is a partial clone that lacks files of the base; "
                    f"fetch them with `git archive {commit[:12]} > /dev/null`"
                )

    def identity(self) -> tuple[str, str]:
        """The user's name and email address from git's settings, or a fallback."""
        git = self.git.using("user.useConfigOnly=true")
        name, found, rest = git.text("var", "GIT_AUTHOR_IDENT", ok=(0, 128)).partition(" <")
        return (name, rest.partition(">")[0]) if found else _FALLBACK_IDENTITY

    @cached_property
    def ignore_rules(self) -> bytes:
        """The ignore rules from outside the tree: the user's global ones, then the clone's."""
        env = self.git.env
        config = env.get("XDG_CONFIG_HOME") or os.path.join(env.get("HOME", "/"), ".config")
        own = self.git.text("config", "--type=path", "core.excludesFile", ok=(0, 1))
        files = (own or f"{config}/git/ignore", f"{self.git_dir}/info/exclude")
        return b"".join(read(os.path.join(self.root, file)) + b"\n" for file in files)

    def uncommitted(self) -> list[str]:
        """The records of `git status --porcelain`: a status, a space and a path."""
        if not self.has_checkout:
            return []
        return self.git.records("status", "--porcelain", "-z", "--no-renames", "-uall")

    def fingerprint(self) -> str:
        """A digest of HEAD, branch, index and status. Refreshing the index does not change it."""
        digest = hashlib.sha256()
        try:
            digest.update(self.git.run("rev-parse", "HEAD", ok=(0, 128)))
            digest.update(self.git.run("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)))
            if self.has_checkout:
                digest.update(self.git.run("ls-files", "--stage", "-v", "-z"))
            for record in self.uncommitted():
                stamp = None
                with contextlib.suppress(OSError):  # a second edit leaves the status as it is
                    found = os.lstat(os.path.join(self.root, record[3:]))
                    stamp = (found.st_size, found.st_mtime_ns)
                digest.update(ascii((record, stamp)).encode())
        except GitError as error:  # an agent that breaks the repository has changed it
            return str(error)
        return digest.hexdigest()


def read(path: str) -> bytes:
    """A file's content, or no bytes if it cannot be read."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def _alternates(objects: str, links: int) -> Iterator[str]:
    if links and os.path.isdir(objects):
        yield (real := os.path.realpath(objects))
        for line in os.fsdecode(read(os.path.join(real, "info/alternates"))).split("\n"):
            if line and not line.startswith("#"):
                yield from _alternates(os.path.join(real, line), links - 1)
