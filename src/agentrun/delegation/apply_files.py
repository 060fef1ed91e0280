"""Puts a result into the user's files. HEAD, the index and the refs do not change."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from agentrun.delegation.apply import fetch_objects, passed_record
from agentrun.delegation.git import commits
from agentrun.delegation.git.file_updates import (
    in_the_way,
    recover_update,
    require_no_unfinished_update,
    update_files,
)
from agentrun.delegation.git.merge import merge
from agentrun.delegation.git.object_store import differences, listing
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.git.working_tree import WorkingTree, working_tree
from agentrun.delegation.phrases import named
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected

_NOTHING = "so nothing was changed"


def apply_to_files(
    record: Record,
    environ: Mapping[str, str],
    repo: str | None = None,
    *,
    warn: Callable[[str], object] = lambda _: None,
) -> tuple[str, ...]:
    """Merge the change into the files, and return the paths that changed. A conflict raises."""
    passed = passed_record(record)
    with passed.held():
        receipt = passed.require_receipt()
        source = Repository(os.path.abspath(repo or receipt.repo), environ)
        with working_tree(source) as files:
            git, result = files.private, receipt.transport_commit or ""
            fetch_objects(git, receipt, source)
            earlier = list(_earlier_results(record, environ, files, source))
            known = {
                path for each in (receipt.base, result, *earlier) for path in listing(git, each)
            }
            if recover_update(files, record.id, known):
                warn("an earlier run of this command was killed, and this one finishes it")
            require_no_unfinished_update(files.root)
            left_out = files.stage_all(also=sorted(known))
            ours = files.write_tree()
            # Of a follow-up, only the rest is missing from files that have an earlier result.
            applied = (r for r in earlier if merge(files, receipt.base, ours, r).tree == ours)
            tree, conflicts = merge(files, next(applied, receipt.base), ours, result)
            if not tree:
                raise Rejected(
                    f"the change conflicts with {named(conflicts) or 'your files'}, {_NOTHING}",
                    fix="to resolve it, commit your work and run "
                    f"`git cherry-pick $(agentrun apply {record.id})`",
                )
            changes = differences(git, ours, tree)
            if paths := sorted(left_out & changes.keys()):
                cause = f"your sparse checkout leaves out {named(paths)}, {_NOTHING}"
                raise Rejected(cause, fix="widen it with `git sparse-checkout add`")
            if paths := in_the_way(files, changes):
                cause = f"the change would overwrite {named(paths)}, {_NOTHING}"
                raise Rejected(cause, fix="move what is in the way")
            if not changes:
                warn("your files have this change already")
                return ()
            others = differences(git, commits.read(git, result).tree, tree)
            update_files(files, record.id, tree, changes)
    if others:
        warn(f"the checks ran without your changes to {named(list(others))}; run them again")
    return tuple(changes)


def require_no_branch_options(branch: str | None, sign: bool) -> None:
    if branch is not None or sign:
        option = "sign" if sign else "branch"
        cause = f"--working-tree makes no commit or branch, so it takes no --{option}"
        raise Rejected(cause, fix="drop one of them", option=option)


def _earlier_results(
    record: Record, environ: Mapping[str, str], files: WorkingTree, source: Repository
) -> Iterator[str]:
    """Fetch the results that a follow-up continues, and yield their commits, the latest first."""
    receipt: Receipt | None = record.require_receipt()
    while receipt and receipt.continues:
        receipt = (record := Record(receipt.continues, environ)).receipt()
        with suppress(Rejected):  # it did not pass, or `gc` has removed it
            result = passed_record(record).require_receipt()
            fetch_objects(files.private, result, source)
            yield result.transport_commit or ""
