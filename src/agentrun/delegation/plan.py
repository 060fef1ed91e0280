"""Turns a request into a task. All bad input is rejected here, before any agent starts."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentrun._base.sanitize import printable
from agentrun.delegation.attempt.commit_message import from_prompt
from agentrun.delegation.attempt.verdict import UNAVAILABLE
from agentrun.delegation.candidate import Candidate, load_candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.default_agent import default_agent
from agentrun.delegation.follow_up import first_id
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project import terms as project_terms
from agentrun.delegation.project.trust import require_state_outside
from agentrun.delegation.proof.terms import checked_terms
from agentrun.delegation.request import require_consistent
from agentrun.delegation.shell_lines import ignores_a_failure
from agentrun.delegation.starting_point import starting_point
from agentrun.delegation.storage import records
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.delegation.workspace import copies
from agentrun.delegation.workspace.patterns import checked_scope
from agentrun.delegation.workspace.scope_warnings import pattern_warnings, require_key_files
from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.redact import Redactor
from agentrun.runner.context import RunContext


def plan(request: DelegationRequest, context: DelegationContext, *, here: bool = True) -> Task:
    """Complete the request with the project file of its base, and validate it.

    With `here=False` the agents are not validated, since other machines will run them.
    """
    source, base = _located(request, context)
    project, notes = project_terms.find_project(source, base, request.options)
    given = project_terms.given_options(request, context)
    if project:
        request = replace(request, options=project_terms.merged_terms(given, project, context))
    with project_terms.locating_errors(project, request.options):
        if not request.agents:
            agent = default_agent(request, context, caller_context(request, context))
            notes.append(f"no agent is named, so {agent} is used; choose with --agent or `agents`")
            terms = project_terms.merged_terms(given.replace(agents=(agent,)), project, context)
            request = replace(request, options=terms)
        require_consistent(request.options, Options() if context.explicit is None else given)
        if project and not here:  # the workers supply the variables that the file names
            names = (name for name in (*request.options.env, *request.setup_env) if "=" not in name)
            context = replace(context, environ=dict.fromkeys(names, "") | dict(context.environ))
        return _task(request, context, source, base, notes, here=here)


def plan_checks(request: DelegationRequest, context: DelegationContext) -> Task:
    """A task that no agent gets. Its terms are complete, so no project file is read."""
    return _task(request, context, *_located(request, context), (), here=False)


def _located(request: DelegationRequest, context: DelegationContext) -> tuple[Repository, str]:
    source = Repository(request.repo, context.environ)
    base = source.resolve(request.base)
    source.require_objects(base)
    require_state_outside(source, context.environ)
    return source, base


def _task(
    request: DelegationRequest,
    context: DelegationContext,
    source: Repository,
    base: str,
    notes: Sequence[str],
    *,
    here: bool,
) -> Task:
    request = request.with_options(no_project=None, trust_project=None)  # they have done their job
    scope = checked_scope(request.scope, source.root)
    copy = copies.checked_copies(request.copy, source, base)
    available = available_candidates(request, context) if here else []
    for candidate in available:
        candidate.require_no_write_to(source.root, source.git_dir)
    request = checked_terms(request, context, source, base, available)
    run_context = caller_context(request, context)
    redactors = [run_context.redactor, context.setup_redactor(request)]
    message = _message(request, [*redactors, *(each.redactor for each in available)])
    request = request.with_options(base=base, copy=copy)
    start = starting_point(request, context, run_context, available, source)
    request, base = request.with_options(include_uncommitted=None), start.base
    require_key_files(request.setup_key, copy, source, base)
    warnings = (
        *run_context.ignored_variables,
        *notes,
        *start.warnings,
        *pattern_warnings("--scope", scope, source, base),
        *pattern_warnings("--tests", request.tests, source, base),
        *_ignored_failures("--setup", request.setup),
        *_ignored_failures("--check", request.check),
        *_ignored_failures("--hidden-check", request.hidden_check),
    )
    name, email = source.identity()
    message_from_prompt = not request.message
    request = request.with_options(
        repo=source.root, base=base, scope=scope, copy=copy, message=message
    )
    return Task(
        **vars(request),
        id=records.new_id(),
        author_name=name,
        author_email=email,
        committed_base=start.committed_base,
        uncommitted=start.uncommitted,
        warnings=warnings,
        message_from_prompt=message_from_prompt,
        first_id=first_id(request, context.environ),
    )


def caller_context(request: DelegationRequest, context: DelegationContext) -> RunContext:
    """The caller's variables and secrets, apart from any agent's profile."""
    options = context.settings.resolve("run", context.run_options(request))
    return RunContext(options.replace(cwd=os.sep, path=None), context.environ)


def available_candidates(request: DelegationRequest, context: DelegationContext) -> list[Candidate]:
    """The agents that could start here. Raises `Rejected` for a bad name or option."""
    available: list[Candidate] = []
    for name in dict.fromkeys(request.agents):
        try:
            available.append(load_candidate(name, request, context))
        except Rejected as error:
            if error.failure not in UNAVAILABLE:
                raise
    shared = context.settings.resolve("run", request.options).base_url
    services = {
        route.service.base_url.split("/")[2]: candidate.name
        for candidate in available
        if shared and candidate.options.base_url == shared and (route := candidate.access.route)
        if route.secret
    }
    if len(services) > 1:
        raise Rejected(
            f"--base-url would get the keys of different model services, from "
            f"{' and '.join(services.values())}; set base_url in each one's profile",
            option="base_url",
        )
    return available


def _message(request: DelegationRequest, redactors: list[Redactor]) -> str:
    text = request.message or request.prompt
    for redactor in redactors:
        text = redactor.text(text)
    return printable(text).strip() if request.message else from_prompt(text)


def _ignored_failures(flag: str, commands: Sequence[str]) -> Iterator[str]:
    """A command is named by its number, since its text may contain a secret."""
    for number, command in enumerate(commands, 1):
        if ignores_a_failure(command):
            yield (
                f"{flag} number {number} has several lines, and only the last line counts; "
                "start it with `set -e`, or join the lines with &&"
            )
