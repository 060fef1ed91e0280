"""Adds a result to the user's repository as a branch. HEAD, the index and files do not change."""

import os
from collections.abc import Mapping

from agentrun.delegation.git.client import Git, GitError
from agentrun.delegation.git.object_store import RESULT, store_in
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


def apply(
    record: Record, environ: Mapping[str, str], branch: str | None = None, repo: str | None = None
) -> str:
    """Create the branch, if needed, and return its name. `repo` selects another clone."""
    if not record.require_receipt().passed and (verified := record.verified):
        branch = apply(
            verified, environ, f"agentrun/{record.id}" if branch is None else branch, repo
        )
        record.save_applied(branch)
        return branch
    with record.held():
        receipt = record.require_receipt()
        if not (receipt.passed and (commit := receipt.transport_commit)):
            saved = any(attempt.patch for attempt in receipt.attempts)
            fix = f"`agentrun show {receipt.id}{' --diff' if saved else ''}` has the details"
            raise Rejected(f"delegation {receipt.id} has no result: it is {receipt.status}; {fix}")
        git = Repository(os.path.abspath(repo or receipt.repo), environ).git
        branch = f"agentrun/{receipt.id}" if branch is None else branch
        ref = f"refs/heads/{branch}"
        if branch.startswith("-") or branch in ("HEAD", "@") or not _is_valid(git, ref):
            raise Rejected(f"{branch!r} is not a valid branch name", option="branch")
        found = git.text("show-ref", "--verify", "--hash", ref, ok=(0, 1, 128))
        if found != commit:
            # A branch with no commit yet has no ref, but creating one would move HEAD.
            if found or git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) == ref:
                raise Rejected(f"the branch {branch} exists; name another with --branch")
            _fetch(git, receipt.passed, receipt.base)
            git.run("update-ref", "-m", f"agentrun apply {receipt.id}", ref, commit, "")
        record.save_applied(branch)
    return branch


def _is_valid(git: Git, ref: str) -> bool:
    return "\0" not in ref and git.text("check-ref-format", "--normalize", ref, ok=(0, 1)) == ref


def _fetch(git: Git, attempt: Attempt, base: str) -> None:
    """Fetch the result from its bundle, or from the object store if the base has been pruned."""
    git = git.using("protocol.file.allow=always", "gc.auto=0", "maintenance.auto=false")
    bundle, store = attempt.bundle or "", store_in(attempt.folder)
    if not os.path.isfile(bundle):
        raise Rejected(f"the result's bundle {bundle} is gone; delegate the task again")
    try:
        git.run(*_FETCH, bundle, RESULT)
    except GitError:
        if os.path.isdir(store):
            git.run(*_FETCH, "--update-shallow", store, RESULT)
        elif git.commit(base):
            raise
        else:
            raise Rejected(f"{git.cwd} lacks the base {base}; fetch that first") from None
