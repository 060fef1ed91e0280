"""Turns an order into a task. All bad input is rejected here, before any agent starts."""

import os
from typing import Any

from agentrun._base.locations import state_dir
from agentrun._base.paths import within
from agentrun._base.sanitize import one_line, printable, shortened
from agentrun.delegation.attempt.verdict import UNAVAILABLE, named
from agentrun.delegation.candidate import Candidate, given_options, settings_for
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.storage import records
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.delegation.workspace import copies
from agentrun.delegation.workspace.patterns import checked_scope
from agentrun.errors import Rejected
from agentrun.loading import runtime_secrets
from agentrun.network.rules import NetworkPolicy
from agentrun.redact import Redactor, names_a_secret
from agentrun.runner.inputs.variables import passed_variables

_SUBJECT_CHARACTERS = 200


def plan(
    order: DelegationRequest, host: DelegationContext | None = None, *, here: bool = True
) -> Task:
    """`here=False` leaves the candidates unchecked, for a task that other machines will attempt."""
    host = host or DelegationContext()
    source = Repository(order.repo, host.environ)
    base = source.resolve(order.base)
    source.require_objects(base)
    if within(state := os.path.realpath(state_dir(host.environ)), source.root):
        raise Rejected(
            f"the state dir {state} is inside the repository; set AGENTRUN_STATE_DIR to a folder "
            "outside it"
        )
    scope = checked_scope(order.scope, source.root)
    copy = copies.checked_copies(order.copy, source, base)
    check_setup_hosts(order)
    available = available_candidates(order, host) if here else []
    for candidate in available:
        candidate.require_apart(source.root, source.git_dir)
    name, email = source.identity()
    fields: dict[str, Any] = {
        "repo": source.root,
        "base": base,
        "scope": scope,
        "copy": copy,
        "message": _message(order, host, available),
        "warnings": tuple(_warnings(source, copy)),
    }
    return Task(**vars(order) | fields, id=records.new_id(), author_name=name, author_email=email)


def check_setup_hosts(order: DelegationRequest) -> None:
    try:
        NetworkPolicy.of(None, order.setup_allow_host, ())
    except Rejected as error:
        raise Rejected(str(error).replace("--allow-host", "--setup-allow-host")) from None


def available_candidates(order: DelegationRequest, host: DelegationContext) -> list[Candidate]:
    """Raises `Rejected` for a bad name or option. It needs no repository."""
    available: list[Candidate] = []
    for name in dict.fromkeys(order.agents):
        try:
            available.append(Candidate(name, order, host, prove=not available))
        except Rejected as error:
            if error.failure not in UNAVAILABLE:
                raise
    shared = settings_for(order, host).request(order.options).base_url
    providers = {
        route.service.base_url.split("/")[2]: candidate.name
        for candidate in available
        if shared and candidate.request.base_url == shared and (route := candidate.access.route)
    }
    if len(providers) > 1:
        raise Rejected(
            f"--base-url would get the keys of different providers, from "
            f"{' and '.join(providers.values())}; set base_url in each one's profile"
        )
    return available


def _message(order: DelegationRequest, host: DelegationContext, available: list[Candidate]) -> str:
    request = settings_for(order, host).request(given_options(order, host))
    known = {**host.environ, **(passed := passed_variables(request, host.environ))}
    secrets = [known.get(name, "") for name in runtime_secrets.read_all().keys]
    text = order.message or order.prompt
    own = Redactor(secrets + [value for name, value in passed.items() if names_a_secret(name)])
    for redactor in (own, *(candidate.redactor for candidate in available)):
        text = redactor.text(text)
    if order.message:
        return printable(text).strip()
    subject = one_line(text.lstrip("\ufeff").strip().partition("\n")[0][: 4 * _SUBJECT_CHARACTERS])
    return shortened(subject, _SUBJECT_CHARACTERS)


def _warnings(source: Repository, copy: tuple[str, ...]) -> list[str]:
    paths = [record[3:] for record in source.uncommitted()]
    paths = [path for path in paths if not any(within(path, copied) for copied in copy)]
    if not paths:
        return []
    return [one_line(f"uncommitted changes are not included: {named(paths)}")]
