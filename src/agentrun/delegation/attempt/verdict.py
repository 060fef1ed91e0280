"""Decides the verdict of one round of an attempt. It does no I/O.

The agent's own faults take precedence over outside ones: an edit out of scope is a failure even if
the quota then ran out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agentrun._base.resources import Resource
from agentrun.delegation.phrases import counted, named
from agentrun.delegation.receipt import Check, Verdict
from agentrun.errors import shortage_fix
from agentrun.events import End

#: Failure kinds that are not caused by the agent's work.
UNAVAILABLE = ("auth", "quota", "network", "incompatible")
#: Those that cut an agent short, without showing that its work is wrong.
CUT_SHORT = ("auth", "quota", "network", "limit", "timeout")


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    failure: str | None = None
    resource_limit: Resource | None = None


INTERRUPTED = Judgement("interrupted", "it was interrupted")
CHECKOUT_CHANGED = Judgement(
    "failed", "your checkout changed while the agent could write to it; inspect it", "canonical"
)


@dataclass(frozen=True, kw_only=True)
class Observed:
    end: End
    changed_paths: Sequence[str] = ()
    out_of_scope: Sequence[str] = ()
    #: The paths whose name or content contains a secret that the base did not.
    leaks: Sequence[str] = ()
    #: Why the change cannot be committed as it is.
    obstacle: str | None = None
    #: The failure that this run was asked to repair.
    repairing: str = ""
    #: Whether a follow-up has the same files as the delegation that it continues.
    same_as_original: bool = False


def judge_run(seen: Observed, *, allow_no_change: bool) -> Judgement | None:
    """Judge the agent's run and its change. None means that the checks decide."""
    end = seen.end
    if end.status == "interrupted":
        return Judgement("interrupted", end.detail)
    if seen.leaks:
        return Judgement("failed", f"the change contains a secret: {named(seen.leaks)}", "secret")
    if seen.out_of_scope:
        return Judgement("failed", f"out of scope: {named(seen.out_of_scope)}", "scope")
    if seen.obstacle:
        return Judgement("failed", seen.obstacle, "transport")
    judgement = None
    if end.status != "finished":
        verdict: Verdict = "unavailable" if end.failure in UNAVAILABLE else "failed"
        failure = end.failure or end.status
        judgement = Judgement(verdict, end.detail or end.status, failure, end.resource_limit)
    elif (seen.same_as_original or not seen.changed_paths) and not allow_no_change:
        judgement = Judgement("unavailable", "the agent changed nothing", "no_change")
    elif end.model_receipt_status == "mismatch":
        reason = end.model_receipt_detail or "another model answered than was asked for"
        return Judgement("failed", reason, "model_mismatch")
    if judgement and seen.repairing:  # its work already failed a check, so it was available
        reason = f"{seen.repairing}, and the repair failed: {judgement.reason}"
        return judgement._replace(verdict="failed", reason=reason)
    return judgement


def judge_checks(changed_paths: Sequence[str], checks: Sequence[Check]) -> Judgement:
    if failed := next((check for check in checks if not check.passed), None):
        reason = f"{failed.command if failed.hidden else failed.name} {failed.ending}"
        return Judgement("failed", reason, "check", failed.resource_limit)
    basis = f"{counted(len(checks), 'check')} passed" if checks else "there was no check"
    if not changed_paths:
        return Judgement("unchanged", f"the agent changed nothing, and {basis}")
    return Judgement("pass", f"{counted(len(changed_paths), 'path')} changed, and {basis}")


def failure_of(error: Exception, folder: str) -> Judgement:
    """The judgement when git or the disk fails in an attempt's folder."""
    if isinstance(error, OSError):
        cause = f"{error.strerror or error}: {error.filename or folder!s:.300}"
        fix = shortage_fix(error)
        return Judgement("failed", f"{cause}; {fix}" if fix else cause, "workspace")
    return Judgement("failed", str(error), "workspace")
