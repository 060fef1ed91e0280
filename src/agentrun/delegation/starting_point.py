"""Chooses the commit that an agent starts from: the base, or a snapshot of uncommitted files.

A snapshot leaves out what the sandbox would hide, since an agent can read every file of it by git.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentrun._base.locations import config_dir
from agentrun._base.paths import within, within_any
from agentrun._base.sanitize import one_line
from agentrun.delegation.attempt.report import escaped
from agentrun.delegation.candidate import Candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git import snapshots
from agentrun.delegation.git.file_updates import require_no_unfinished_update
from agentrun.delegation.git.object_store import differences
from agentrun.delegation.git.repository import Repository, read
from agentrun.delegation.git.working_tree import working_tree
from agentrun.delegation.phrases import named
from agentrun.delegation.task import DelegationRequest
from agentrun.delegation.workspace.changes import MAX_CHANGE_BYTES
from agentrun.delegation.workspace.scan import MAX_FILE_BYTES
from agentrun.errors import Rejected, about_option
from agentrun.redact import Redactor
from agentrun.runner.context import RunContext
from agentrun.runner.setup import credential_stores
from agentrun.runner.setup.path_patterns import matches
from agentrun.runner.setup.path_policy import home_folders

_FLAG, _WITHOUT = "--include-uncommitted", "pass --no-include-uncommitted"


class StartingPoint(NamedTuple):
    base: str
    #: If `base` is a snapshot: the user's commit under it, and the paths that differ from that.
    committed_base: str | None = None
    uncommitted: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def starting_point(
    request: DelegationRequest,
    context: DelegationContext,
    caller: RunContext,
    candidates: Sequence[Candidate],
    source: Repository,
) -> StartingPoint:
    """The request's `base` must be a commit's id, and its `copy` relative to the root."""
    base, warnings = request.base, ()
    if source.snapshot_objects(base):  # of a delegation that is verified or continued
        return _described(source, base, warnings)
    if not request.include_uncommitted:
        paths = [record[3:] for record in source.uncommitted()]
        paths = [path for path in paths if not within_any(path, request.copy)]
        return StartingPoint(base, warnings=_not_included(paths))
    hidden = sorted({*_hidden_places(caller, candidates), *context.hidden_places})
    hidden = [os.path.relpath(path, source.root) for path in hidden if within(path, source.root)]
    redactors = [caller.redactor, context.setup_redactor(request)]
    redactors += (candidate.redactor for candidate in candidates)
    # The tasks of a batch share one snapshot, however the files change while it runs.
    secrets = hash(frozenset(form for redactor in redactors for form in redactor.forms))
    key = repr((_FLAG, source.root, base, request.copy, hidden, secrets))
    found: StartingPoint | None = context.results.claim(key, lambda: context.stopping)
    try:
        found = found or _snapshot(request, source, hidden, redactors)
    finally:
        context.results.release(key, found)
    source.borrow_snapshot(found.base)
    return found


@about_option("include_uncommitted")
def _snapshot(
    request: DelegationRequest, source: Repository, hidden: list[str], redactors: list[Redactor]
) -> StartingPoint:
    head, root = request.base, source.root
    if not source.has_checkout:
        raise Rejected(f"{_FLAG} needs a working tree, and {root} has none", fix=_WITHOUT)
    if head != source.git.commit("HEAD"):
        cause = f"{_FLAG} builds on HEAD, but the base is {head[:12]}"
        raise Rejected(cause, fix=f"check that out, or {_WITHOUT}")
    if any(within(home, root) for home in home_folders(source.git.env)):
        raise Rejected(f"{_FLAG} would give the agent all of your home folder", fix=_WITHOUT)
    require_no_unfinished_update(root)
    with working_tree(source) as files:
        status = files.status(untracked=True)
        copied = {path for _, path in status if within_any(path, request.copy)}
        private = {path for _, path in status if path not in copied and within_any(path, hidden)}
        omitted = copied | private
        wanted = [(code, path) for code, path in status if path not in omitted]
        sizes = {
            path: entry.stat(follow_symlinks=False).st_size
            for code, path in wanted
            if "D" not in code and (entry := files.entry(path))
            if entry.is_file(follow_symlinks=False)
        }
        _require_small(sizes)
        private |= {path for path in sizes if _adds_a_secret(source, head, path, redactors)}
        omitted |= private
        files.unstage([p for code, p in status if p in omitted and code != "??"], head)
        files.stage([(code, path) for code, path in wanted if path not in omitted])
        rest = [path for code, path in files.status(untracked=True) if code[1] != " "]
        commit = snapshots.save(files, source, head)
    warnings = (
        *_not_included(sorted(private), ", since they are denied or contain a secret"),
        *_not_included([path for path in rest if path not in omitted]),  # as in a submodule
    )
    return _described(source, commit, warnings)


def _described(source: Repository, base: str, warnings: tuple[str, ...]) -> StartingPoint:
    if (committed := source.committed(base)) == base:
        return StartingPoint(base, warnings=warnings)
    paths = tuple(map(escaped, differences(source.git, committed, base)))
    return StartingPoint(base, committed, paths, warnings)


def _hidden_places(caller: RunContext, candidates: Sequence[Candidate]) -> Iterator[str]:
    environ = caller.environ
    homes = home_folders(environ)
    paths = [config_dir(environ), environ.get("AGENTRUN_CONFIG"), caller.options.config]
    paths += credential_stores.candidates(homes, environ, caller.passed)
    paths += caller.private.places(homes, environ)
    for options in (caller.options, *(candidate.options for candidate in candidates)):
        paths += (*options.env_file, *(p for each in options.deny_read for p in matches(each)))
    yield from (os.path.realpath(path) for path in paths if path)


def _require_small(sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > MAX_CHANGE_BYTES or max(sizes.values(), default=0) > MAX_FILE_BYTES:
        limits = f"{MAX_FILE_BYTES >> 20} MiB a file, {MAX_CHANGE_BYTES >> 30} GiB in all"
        largest = escaped(max(sizes, key=sizes.__getitem__))
        cause = f"your uncommitted files are over the limit ({limits}); the largest is {largest}"
        raise Rejected(cause, fix="add such files to .gitignore")


def _adds_a_secret(source: Repository, head: str, path: str, redactors: list[Redactor]) -> bool:
    data = read(os.path.join(source.root, path)) if any(redactors) else b""
    found = (item for redactor in redactors for item in redactor.found(data).items())
    if not (secrets := [text for text, origin in found if origin.distinctive]):
        return False
    before = source.git.run("cat-file", "blob", f"{head}:{path}", ok=(0, 128))
    return any(text not in before for text in secrets)


def _not_included(paths: Sequence[str], reason: str = "") -> tuple[str, ...]:
    text = f"uncommitted changes are not included{reason}: {named(paths)}"
    return (one_line(text),) if paths else ()
