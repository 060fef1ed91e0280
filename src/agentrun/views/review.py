"""Formats a receipt as Markdown for a reviewer: a pull request's description, or a job summary.

It leaves out the warnings and the paths of logs, which are about the user's machine.
"""

from collections.abc import Iterator, Sequence

from agentrun.delegation.receipt import Attempt, Check, Credit, Receipt, TestLists
from agentrun.delegation.workspace.commands import tail
from agentrun.views.events import spent
from agentrun.views.markdown import block, code, sentence

_MAX_ITEMS = 10
_MAX_CHECKS, _MAX_LOGS, _LOG_BYTES = 20, 3, 1500
_MODEL_STATUS = {
    "verified": "confirmed by the model service",
    "mismatch": "**not the model that was asked for**",
}


def review(receipt: Receipt) -> str:
    return "\n\n".join(filter(None, _sections(receipt))) + "\n"


def _sections(receipt: Receipt) -> Iterator[str]:
    attempt = receipt.shown_attempt
    if body := receipt.message.partition("\n")[2].strip():
        yield block(body)
    yield f"### agentrun: {receipt.word}"
    yield _bullets(list(_facts(receipt, attempt)))
    if len(receipt.attempts) > 1:
        yield "#### Attempts"
        yield _bullets([_attempt(each) for each in receipt.attempts], _MAX_ITEMS)
    if not attempt:
        return
    checks = attempt.shown_checks
    yield "#### Checks"
    yield _bullets([_check(check, attempt) for check in checks]) or "**No check ran.**"
    for check in [check for check in checks if not check.passed][:_MAX_LOGS]:
        if log := tail(check, _LOG_BYTES):
            yield f"The end of the output of {code(check.command, trusted=True)}:\n\n{block(log)}"
    if tests := list(_tests(attempt)):
        yield "#### Tests"
        yield _bullets(tests)
    if attempt.diffstat:
        yield f"#### Files\n\n{block(attempt.diffstat)}"
    if attempt.result and attempt.result.strip():
        summary = "<summary>The agent's last message, which nothing has checked</summary>"
        yield f"<details>{summary}\n\n{block(attempt.result)}\n\n</details>"


def _facts(receipt: Receipt, attempt: Attempt | None) -> Iterator[str]:
    yield f"**Result:** {sentence(receipt.reason)}"
    if receipt.proof:
        yield f"**Proof:** {receipt.proof}: {sentence(receipt.proof_reason)}"
    elif receipt.passed:
        yield "**Proof:** none"
    credits = receipt.credits or (attempt.credits if attempt else ())
    yield from list(dict.fromkeys(map(_agent, credits)))[-_MAX_ITEMS:]
    if attempt and attempt.repairs:
        yield f"**Repairs:** {attempt.repairs}"
    usage = spent(sum(each.duration_ms for each in receipt.attempts), receipt.usage).split("  ")
    cost = "unknown" if receipt.usage.cost_usd is None else usage.pop()
    yield f"**Cost:** {cost} ({', '.join(usage)}){' for this follow-up' * bool(receipt.continues)}"
    yield f"**Scope:** {_listed(receipt.scope) or 'any file'}"
    follows = f", a follow-up of {code(receipt.continues)}" if receipt.continues else ""
    yield f"**Receipt:** {code(receipt.id)} on the base {code(receipt.base[:12])}{follows}"


def _agent(credit: Credit) -> str:
    status = _MODEL_STATUS.get(credit.model_receipt_status, "not confirmed")
    model = f"{code(credit.model)}, {status}" if credit.model else "unknown"
    return f"**Agent:** {code(credit.profile)}. **Model:** {model}"


def _attempt(attempt: Attempt) -> str:
    return f"{code(attempt.profile)}: {attempt.word}: {sentence(attempt.reason, 300)}"


def _check(check: Check, attempt: Attempt) -> str:
    name = "a hidden check" if check.hidden else code(check.command, trusted=True)
    outcome = "passed" if check.passed else f"**{check.ending}**"
    flaky = "; **it failed once on the same files**" if check.command in attempt.flaky else ""
    return f"{name}: {outcome} in {check.duration_ms / 1000:.1f}s{flaky}"


def _tests(attempt: Attempt) -> Iterator[str]:
    if attempt.proof_files:
        yield f"Changed test files: {_listed(attempt.proof_files)}"
    for kind, names in vars(attempt.tests or TestLists()).items():
        if names:
            yield f"{kind.capitalize()}: {_listed(names)}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_ITEMS} more" if len(names) > _MAX_ITEMS else ""
    return ", ".join(code(name, 120) for name in names[:_MAX_ITEMS]) + more


def _bullets(items: list[str], most: int = _MAX_CHECKS) -> str:
    more = [f"and {len(items) - most} more"] if len(items) > most else []
    return "\n".join(f"- {item}" for item in items[:most] + more)
