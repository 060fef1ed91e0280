"""Finds the change to verify: a commit, or a saved attempt. All bad input is rejected here."""

import os
from dataclasses import dataclass, replace

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.plan import plan_checks
from agentrun.delegation.project.terms import (
    find_project,
    layered,
    locating_errors,
    with_run_options,
)
from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.request import new_request, require_consistent, split_agent
from agentrun.delegation.storage import records
from agentrun.delegation.storage.terms import is_term, saved_terms
from agentrun.delegation.task import Task
from agentrun.errors import Rejected
from agentrun.options.settings import Settings, load_settings
from agentrun.options.values import OPTIONS, Options
from agentrun.runner.command import probe_sandbox


@dataclass(frozen=True, kw_only=True)
class Verification:
    task: Task
    #: Its run options, with the settings applied.
    options: Options
    confined: bool
    #: The commit, or else the id of the delegation that has `attempt`.
    subject: str
    attempt: Attempt | None = None
    #: Whether it is checked exactly as it was before.
    repeats: bool = False


def plan_verification(
    name: str, given: Options, number: int | None = None
) -> tuple[Verification, DelegationContext]:
    """With the option `base`, `name` is a commit. Without it, `name` is a delegation's id."""
    for option in given.only(lambda option: not is_term(option)).given:
        raise Rejected(f"verify takes no {OPTIONS[option].flag}", option=option)
    given = given.absolute(os.getcwd())
    if "base" not in given.given:
        return _of_attempt(name, given, number)
    if number is not None:
        raise Rejected("--attempt is for a delegation, and --base for a commit", fix="drop one")
    return _of_commit(name, given)


def _of_commit(name: str, given: Options) -> tuple[Verification, DelegationContext]:
    settings = load_settings(given.config)
    terms = _over_settings(given, settings)
    source = Repository(os.path.abspath(terms.repo), os.environ)
    if "\0" in name or not (commit := source.git.commit(name)):
        fix = "fetch it; for a delegation's id, leave out --base"
        raise Rejected(f"{name:.80} is not a commit of {source.root}", fix=fix)
    source.require_objects(commit)
    named = source.resolve(terms.base)
    if not (base := source.git.text("merge-base", named, commit, ok=(0, 1))):
        fix = "name another --base, or fetch more of a shallow clone"
        raise Rejected(f"{name} and {terms.base} share no history", fix=fix, option="base")
    log = ("log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%B", commit, "--")
    message = source.git.run(*log).decode(errors="replace")[:20_000].strip() or commit
    # Not the file of `base`: the commit's author chooses where the two part.
    project, notes = find_project(source, named, terms)
    if project:
        with_file = layered(settings, project, given, os.environ)
        terms = _over_settings(given, with_file)
        terms = with_run_options(terms, given, project, with_file).only(is_term)
    with locating_errors(project, terms):
        found, context = _planned(terms.replace(base=base), given, settings, message, commit[:12])
    note = f"{terms.base} is not an ancestor of {name}, so the base is where they part: {base[:12]}"
    notes += [note] if base != named else []
    task = replace(found.task, warnings=(*found.task.warnings, *notes))
    return replace(found, task=task, subject=commit), context


def _over_settings(given: Options, settings: Settings) -> Options:
    defaults = Options(settings.defaults.values).only(lambda option: option.level == "delegation")
    return given.over(defaults.only(is_term))


def _of_attempt(
    name: str, given: Options, number: int | None
) -> tuple[Verification, DelegationContext]:
    try:
        record = records.find(name, os.environ)
    except Rejected as error:
        raise Rejected(f"{error}. To verify a commit, add --base") from None
    receipt = record.require_receipt()
    attempt = _chosen(receipt, number)
    own = Options({"repo": receipt.repo, "base": receipt.base, "scope": receipt.scope or None})
    terms = saved_terms(record.folder, given).over(own)
    settings = load_settings(terms.config)
    message = attempt.message or receipt.message or record.id
    found, context = _planned(terms, given, settings, message, attempt.profile)
    return replace(found, subject=record.id, attempt=attempt, repeats=not given.given), context


def _chosen(receipt: Receipt, number: int | None) -> Attempt:
    attempts, listed = receipt.attempts, f"`agentrun show {receipt.id}` lists the attempts"
    if number is not None:
        if not 1 <= number <= len(attempts):
            raise Rejected(f"there is no attempt {number}", fix=listed)
        attempts = (attempts[number - 1],)
    if not (attempt := next((each for each in reversed(attempts) if each.patch), None)):
        raise Rejected(f"delegation {receipt.id} has no saved change to verify", fix=listed)
    if obstacle := attempt.obstacle_to_reuse:
        raise Rejected(f"that attempt cannot pass, whatever the checks: {obstacle}")
    if not os.path.isfile(attempt.patch or ""):
        raise Rejected(f"the patch {attempt.patch} is gone", fix="delegate the task again")
    return attempt


def _planned(
    terms: Options, given: Options, settings: Settings, message: str, profile: str
) -> tuple[Verification, DelegationContext]:
    require_consistent(terms, given)
    request, context = new_request(message, terms.replace(message=message), settings, os.getcwd())
    task = plan_checks(request, context).with_options(agents=(profile,))
    own = settings.profiles.get(split_agent(profile, settings)[0], settings.defaults)
    options = context.run_options(task).over(Options(own.values).for_command("run"))
    confined = probe_sandbox(options, context.environ, "/bin/sh")
    return Verification(task=task, options=options, confined=confined, subject=""), context
