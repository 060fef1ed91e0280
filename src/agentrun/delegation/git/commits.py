"""Reads commits, and writes copies of them that are signed or have other parents."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from agentrun.delegation.git.client import Git, GitError
from agentrun.errors import Rejected
from agentrun.runner.setup.scratch import Scratch


class Person(NamedTuple):
    name: str
    email: str
    #: Seconds since 1970, and a time zone.
    date: str

    def variables(self, role: str) -> dict[str, str]:
        values = {"NAME": self.name, "EMAIL": self.email, "DATE": f"@{self.date}"}
        return {f"GIT_{role}_{part}": value for part, value in values.items()}


class Commit(NamedTuple):
    tree: str
    parents: tuple[str, ...]
    author: Person
    committer: Person
    message: bytes
    encoding: str = "UTF-8"
    is_signed: bool = False


def read(git: Git, id: str) -> Commit:
    head, _, message = git.run("cat-file", "commit", id).partition(b"\n\n")
    lines = [line.partition(" ")[::2] for line in os.fsdecode(head).split("\n")]
    fields = dict(lines)
    return Commit(
        tree=fields["tree"],
        parents=tuple(value for name, value in lines if name == "parent"),
        author=_person(fields["author"]),
        committer=_person(fields["committer"]),
        message=message,
        encoding=fields.get("encoding", "UTF-8"),
        is_signed=any(name.startswith("gpgsig") for name in fields),
    )


def write(git: Git, commit: Commit) -> str:
    """Store a commit without a signature, and return its id."""
    return _write(git.using(**commit.committer.variables("COMMITTER")), commit)


def signed(git: Git, id: str, parents: Sequence[str] | None = None) -> str:
    """Store a copy that the user commits and signs, with their own settings. Return its id."""
    commit = read(git, id)
    if parents is not None:
        commit = commit._replace(parents=tuple(parents))
    try:
        return _write(replace(git, interactive=True), commit, "--gpg-sign")
    except GitError as error:
        fix = "check that `git commit -S` works in that repository"
        raise Rejected(f"cannot sign the commit: {error}", fix=fix, option="sign") from None


def is_signed(git: Git, id: str) -> bool:
    """Whether the commit has a signature. It is not verified."""
    return read(git, id).is_signed


def is_copy(git: Git, first: str, second: str, depth: int = 2) -> bool:
    """Whether only committers and signatures differ, and only in the last `depth` commits."""
    if first == second or not depth:
        return first == second
    a, b = read(git, first), read(git, second)
    same = [(each.tree, each.author, each.message, len(each.parents)) for each in (a, b)]
    parents = zip(a.parents, b.parents, strict=False)
    return same[0] == same[1] and all(is_copy(git, *pair, depth - 1) for pair in parents)


def _write(git: Git, commit: Commit, *flags: str) -> str:
    git = git.using(f"i18n.commitEncoding={commit.encoding}", **commit.author.variables("AUTHOR"))
    parents = (word for parent in commit.parents for word in ("-p", parent))
    command = ("commit-tree", *flags, *parents, commit.tree)
    if not git.interactive:
        return git.text(*command, input=os.fsdecode(commit.message))
    with closing(Scratch(git.env)) as scratch:  # stdin may be the terminal
        scratch.write({"message": commit.message})
        return git.text(*command, "-F", os.path.join(scratch.home, "message"))


def _person(line: str) -> Person:
    name, _, rest = line.partition("<")
    email, _, date = rest.rpartition(">")
    return Person(name.strip(), email, date.strip())
