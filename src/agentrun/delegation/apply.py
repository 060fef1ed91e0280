"""Adds a result to the user's repository as a branch. HEAD, the index and files do not change."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from agentrun.delegation.git import commits, snapshots
from agentrun.delegation.git.client import Git, GitError
from agentrun.delegation.git.object_store import RESULT, store_in
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.phrases import named
from agentrun.delegation.receipt import NO_CHANGE, Receipt
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
#: How many of the user's commits are searched for the files that were uncommitted.
_MAX_SEARCHED = 1000


class Delivery(NamedTuple):
    """A result in the user's repository. `commit` has exactly the files that were checked."""

    commit: str
    base: str
    #: The user's uncommitted paths that `base` contains. If there are any, it is a snapshot.
    uncommitted: tuple[str, ...] = ()


def apply(
    record: Record,
    environ: Mapping[str, str],
    branch: str | None = None,
    repo: str | None = None,
    *,
    sign: bool = False,
    warn: Callable[[str], object] = lambda _: None,
) -> str:
    """Create the branch, if needed, and return its name. `repo` selects another clone."""
    passed = passed_record(record)
    with passed.held():
        receipt = passed.require_receipt()
        source = Repository(os.path.abspath(repo or receipt.repo), environ)
        branch = f"agentrun/{record.id}" if branch is None else branch
        uncommitted = _create_branch(source, receipt, branch, sign)
        passed.save_applied(branch)
    if passed is not record:
        record.save_applied(branch)
    if uncommitted:
        warn(
            f"the branch also has a commit of your uncommitted changes to {named(uncommitted)}; "
            "review it before you push, or use --working-tree"
        )
    return branch


def passed_record(record: Record) -> Record:
    """The record whose receipt has the result: this one, or its later verification."""
    receipt = record.require_receipt()
    if receipt.passed and receipt.transport_commit:
        return record
    if verified := record.verified:
        return passed_record(verified)
    saved = any(attempt.patch for attempt in receipt.attempts)
    fix = f"`agentrun show {receipt.id}{' --diff' if saved else ''}` has the details"
    why = "the agent changed nothing" if receipt.word == NO_CHANGE else f"it is {receipt.status}"
    raise Rejected(f"delegation {receipt.id} has no result: {why}; {fix}")


def fetch_result(receipt: Receipt, source: Repository) -> Delivery:
    """Add the objects of a result to the repository. No ref changes.

    If the user has since committed the files of its snapshot, the result moves onto that commit.
    """
    git, commit = Git.as_user(source.root, source.git.env), receipt.transport_commit or ""
    fetch_objects(git, receipt, source)
    if not receipt.committed_base:
        return Delivery(commit, receipt.base)
    wanted = commits.read(git, receipt.base).tree
    flags = (f"--max-count={_MAX_SEARCHED}", "--format=%T %H", "--ignore-missing")
    for line in git.text("rev-list", *flags, "HEAD", f"^{receipt.committed_base}", "--").split(
        "\n"
    ):
        tree, _, own = line.partition(" ")
        if tree == wanted:
            moved = commits.read(git, commit)._replace(parents=(own,))
            return Delivery(commits.write(git, moved), own)
    return Delivery(commit, receipt.base, receipt.uncommitted)


def require_committed(delivery: Delivery) -> None:
    """Reject a result that must not be pushed, since the user's uncommitted files are under it."""
    if delivery.uncommitted:
        raise Rejected(
            f"the result builds on your uncommitted changes to {named(delivery.uncommitted)}, "
            "which would be pushed with it",
            fix="commit exactly those first, or take it with `agentrun apply --working-tree`",
        )


def fetch_objects(git: Git, receipt: Receipt, source: Repository) -> None:
    """Fetch the result from its bundle, or from the object store if the base has been pruned."""
    assert receipt.passed
    git = git.using("protocol.file.allow=always", "gc.auto=0", "maintenance.auto=false")
    bundle, store = receipt.passed.bundle or "", store_in(receipt.passed.folder)
    if not os.path.isfile(bundle):
        raise Rejected(f"the result's bundle {bundle} is gone; delegate the task again")
    base = receipt.committed_base or receipt.base
    if (snapshot := source.snapshot_objects(receipt.base)) and git.commit(base):
        snapshots.copy_into(git, snapshot)
    try:
        git.run(*_FETCH, bundle, RESULT)
    except GitError:
        if os.path.isdir(store):
            git.run(*_FETCH, "--update-shallow", store, RESULT)
        elif git.commit(base):
            raise
        else:
            raise Rejected(f"{source.root} lacks the base {base}; fetch that first") from None


def _create_branch(source: Repository, receipt: Receipt, name: str, sign: bool) -> tuple[str, ...]:
    """Return the user's uncommitted paths that the branch contains."""
    git, ref = source.git, f"refs/heads/{name}"
    require_branch_name(git, name)
    exists = Rejected(f"the branch {name} exists; name another with --branch")
    found = git.text("show-ref", "--verify", "--hash", ref, ok=(0, 1, 128))
    if found == receipt.transport_commit and not sign:
        return receipt.uncommitted
    # A branch with no commit yet has no ref, but creating one would move HEAD.
    if not found and git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) == ref:
        raise exists
    commit, base, uncommitted = fetch_result(receipt, source)
    if found and not commits.is_copy(git, found, commit):
        raise exists
    if found and (not sign or commits.is_signed(git, found)):
        return uncommitted
    if found and git.text("for-each-ref", "--format=%(worktreepath)", ref):
        cause = f"the branch {name} is checked out, so its commit cannot be replaced"
        raise Rejected(cause, fix="run `git commit --amend -S` there, or name another --branch")
    if sign:
        commit = commits.signed(git, commit, [commits.signed(git, base)] if uncommitted else None)
    git.run("update-ref", "-m", f"agentrun apply {receipt.id}", ref, commit, found)
    return uncommitted


def require_branch_name(git: Git, name: str) -> None:
    ref = f"refs/heads/{name}"
    plain = name.isprintable() and not name.startswith("-") and name not in ("HEAD", "@")
    if not (plain and git.text("check-ref-format", "--normalize", ref, ok=(0, 1)) == ref):
        raise Rejected(f"{name!r:.80} is not a valid branch name", option="branch")
