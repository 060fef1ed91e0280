"""The user's own repository, the canonical one. Nothing here writes to it."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping
from functools import cached_property

from agentrun.delegation.git.client import Git, GitError
from agentrun.errors import Rejected, nearest

_FALLBACK_IDENTITY = ("agentrun", "agentrun@localhost")
_MAX_LINKS = 6  # git follows alternates no deeper


class Repository:
    def __init__(self, folder: str, environ: Mapping[str, str]) -> None:
        if not os.path.isdir(folder):
            raise Rejected(f"the repository {folder} is not a folder; name one with --repo")
        git = Git.of_user(folder, environ)
        asked = ("--is-inside-work-tree", "--show-object-format", "--git-common-dir")
        try:
            inside, self.object_format, common = git.text("rev-parse", *asked).split("\n", 2)
        except GitError as error:
            if "not a git repository" not in error.said:
                raise
            raise Rejected(
                f"{folder} is not in a git repository; run from one, or name one with --repo"
            ) from None
        self.git_dir = os.path.realpath(os.path.join(folder, common))
        self.has_checkout = inside == "true"
        top = git.text("rev-parse", "--show-toplevel") if self.has_checkout else self.git_dir
        self.root = os.path.realpath(top)
        self.git = git.inside(self.root)

    @cached_property
    def object_dirs(self) -> list[str]:
        """Its own, and those that it borrows from."""
        return list(dict.fromkeys(_borrowed(os.path.join(self.git_dir, "objects"), _MAX_LINKS)))

    def resolve(self, base: str) -> str:
        if commit := self.git.commit(base):
            return commit
        if base == "HEAD":
            raise Rejected(f"{self.root} has no commit yet; make one to start from")
        names = self.git.text("for-each-ref", "--count=2000", "--format=%(refname:short)").split()
        raise Rejected(
            f"--base {base} is no commit of {self.root}{nearest(base, names)}; "
            "fetch it, or name another"
        )

    def require_objects(self, commit: str) -> None:
        """A partial clone gets files from its remote when it needs them. A workspace cannot."""
        partial = r"^(extensions\.partialclone|remote\..*\.promisor)$"
        if self.git.text("config", "--get-regexp", partial, ok=(0, 1)):
            listed = self.git.text("rev-list", "--objects", "--no-walk", "--missing=print", commit)
            if "\n?" in listed:
                raise Rejected(
                    f"{self.root} is a partial clone that lacks files of the base; "
                    f"fetch them with `git archive {commit[:12]} > /dev/null`"
                )

    def identity(self) -> tuple[str, str]:
        """The user's name and address, where git has been told them."""
        git = self.git.using("user.useConfigOnly=true")
        name, found, rest = git.text("var", "GIT_AUTHOR_IDENT", ok=(0, 128)).partition(" <")
        return (name, rest.partition(">")[0]) if found else _FALLBACK_IDENTITY

    @cached_property
    def ignore_rules(self) -> bytes:
        """Those that are not in the tree: the user's own, then the clone's."""
        env = self.git.env
        config = env.get("XDG_CONFIG_HOME") or os.path.join(env.get("HOME", "/"), ".config")
        own = self.git.text("config", "--type=path", "core.excludesFile", ok=(0, 1))
        files = (own or f"{config}/git/ignore", f"{self.git_dir}/info/exclude")
        return b"".join(read(os.path.join(self.root, file)) + b"\n" for file in files)

    def uncommitted(self) -> list[str]:
        """A status, a space and a path each."""
        if not self.has_checkout:
            return []
        return self.git.records("status", "--porcelain", "-z", "--no-renames", "-uall")

    def fingerprint(self) -> str:
        """Of HEAD, branch, index and status. A refresh of the index's cache is no change."""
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
        except GitError as error:  # being broken is a state like any other
            return error.said
        return digest.hexdigest()


def read(path: str) -> bytes:
    """A file's content, or nothing."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def _borrowed(objects: str, links: int) -> Iterator[str]:
    if links and os.path.isdir(objects):
        yield (real := os.path.realpath(objects))
        for line in os.fsdecode(read(os.path.join(real, "info/alternates"))).split("\n"):
            if line and not line.startswith("#"):
                yield from _borrowed(os.path.join(real, line), links - 1)
