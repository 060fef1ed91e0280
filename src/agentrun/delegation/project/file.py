"""Reads a repository's `.agentrun.toml`. A delegation takes it from a commit, never from disk."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from agentrun._base.text import MIB, decode, parse_toml, read_bytes
from agentrun.delegation.git.repository import Repository
from agentrun.errors import Rejected
from agentrun.options.settings import PROJECT_FILE, Profile
from agentrun.options.values import OPTIONS, Options

MAX_BYTES = MIB


@dataclass(frozen=True, kw_only=True)
class ProjectFile:
    source: Repository
    #: The commit that it is from. None is the working tree.
    commit: str | None
    content: bytes

    @property
    def path(self) -> str:
        return path_in(self.source)

    @property
    def digest(self) -> str:
        """What `sha256sum` prints for it."""
        return hashlib.sha256(self.content).hexdigest()

    @property
    def layer(self) -> Profile:
        """Its settings, trusted or not. Raises `Rejected` if it is not valid."""
        return _parsed(self.path, self.content)

    @property
    def options(self) -> Options:
        return Options(self.layer.values)

    @property
    def unsafe(self) -> list[str]:
        """Its options that need the user's trust."""
        return [name for name in self.layer.values if OPTIONS[name].in_project != "safe"]

    def __str__(self) -> str:
        return f"{PROJECT_FILE} of {self.commit[:12] if self.commit else 'the working tree'}"


def path_in(source: Repository) -> str:
    return os.path.join(source.root, PROJECT_FILE)


def in_commit(source: Repository, commit: str) -> ProjectFile | None:
    if not (entry := source.git.text("ls-tree", "--long", commit, "--", PROJECT_FILE).split()):
        return None
    mode, _, blob, size, _ = entry
    name = f"{PROJECT_FILE} of {commit[:12]}"
    if not mode.startswith("100"):
        raise Rejected(f"{name} is a link or a folder", fix="commit it as a plain file")
    if size.isdigit() and int(size) > MAX_BYTES:  # a partial clone may lack it, and its size
        raise Rejected(f"{name} is over the limit of 1 MiB", fix="make it smaller")
    content = source.git.run("cat-file", "blob", blob)
    return ProjectFile(source=source, commit=commit, content=content)


def in_working_tree(source: Repository) -> ProjectFile | None:
    if not (source.has_checkout and os.path.isfile(path := path_in(source))):
        return None
    content = read_bytes(path, "the project file", MAX_BYTES)
    return ProjectFile(source=source, commit=None, content=content)


def unused_copy(source: Repository, commit: str, used: ProjectFile | None) -> Iterator[str]:
    """A warning if the working tree's file is not the one in the commit."""
    if not (source.has_checkout and (used or os.path.lexists(path_in(source)))):
        return
    if not used:
        yield f"{PROJECT_FILE} is not in the base {commit[:12]}, so it is not used; commit it"
        return
    try:
        own = in_working_tree(source)
    except Rejected:
        own = None
    if not own or own.content.splitlines() != used.content.splitlines():  # git may convert CRLF
        yield f"your copy of {PROJECT_FILE} differs from the base's ({commit[:12]}), which is used"


@lru_cache(64)
def _parsed(path: str, content: bytes) -> Profile:
    from agentrun.options.sources import read_project  # it loads pydantic

    return Profile("", True, *read_project(parse_toml(decode(content, path), path), path))
