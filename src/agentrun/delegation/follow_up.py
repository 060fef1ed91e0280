"""`--continue`: finds the work and the terms of the delegation that a follow-up builds on."""

import os
from collections.abc import Mapping
from dataclasses import replace

from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.storage import records
from agentrun.delegation.storage.terms import saved_terms
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected, about_option
from agentrun.options.values import OPTIONS, Options


@about_option("continues")
def follow_up_terms(given: Options) -> Options:
    """The given options over those of the earlier delegation. Settings add no terms to them."""
    record = records.find(given.continues or "", os.environ)
    attempt = _last_work(receipt := record.require_receipt())
    for name in {"base", "include_uncommitted"} & {n for n, value in given.given.items() if value}:
        cause = f"a follow-up keeps the base of {record.id}, so it takes no {OPTIONS[name].flag}"
        raise Rejected(cause, fix="drop it, or drop --continue")
    terms = saved_terms(record.folder, given, with_agents=True)
    # The agent that did the work goes first, since only it can resume the session.
    agents = given.agents or tuple(dict.fromkeys([attempt.profile, *terms.agents]))
    terms = terms.over(Options({"repo": receipt.repo, "scope": receipt.scope or None}))
    return terms.replace(
        continues=record.id,
        agents=agents,
        base=receipt.base,
        include_uncommitted=None,
        no_project=True,
    )


def original_attempt(request: DelegationRequest, environ: Mapping[str, str]) -> Attempt | None:
    """The attempt whose work a follow-up continues. None for any other request."""
    if not request.continues:
        return None
    receipt = records.Record(request.continues, environ).require_receipt()
    attempt = _last_work(receipt)
    return replace(attempt, message=attempt.message or receipt.message)


def first_id(request: DelegationRequest, environ: Mapping[str, str]) -> str | None:
    if not request.continues:
        return None
    receipt = records.Record(request.continues, environ).require_receipt()
    return receipt.first_id or receipt.id


def _last_work(receipt: Receipt) -> Attempt:
    if receipt.verifies:
        cause = f"{receipt.id} is a verification, in which no agent worked"
        raise Rejected(cause, fix="continue the delegation that made the change")
    worked = (a for a in reversed(receipt.attempts) if a.unfinished or a.changed_paths or a.result)
    if not (attempt := next(worked, None)):
        raise Rejected(f"delegation {receipt.id} has no work to continue", fix="drop --continue")
    if obstacle := attempt.obstacle_to_reuse:
        raise Rejected(f"delegation {receipt.id} cannot be continued: {obstacle}")
    if attempt.changed_paths and not os.path.isfile(attempt.patch or ""):
        raise Rejected(f"the patch of {receipt.id} is gone", fix="delegate the task again")
    return attempt
