"""Formats a delegation's progress and its receipt as text."""

import shlex
from collections.abc import Iterator

from agentrun import events
from agentrun._base.sanitize import one_line, printable
from agentrun.delegation.context import Progress
from agentrun.delegation.phrases import counted, named
from agentrun.delegation.receipt import NO_CHANGE, Attempt, Check, Receipt, TestLists
from agentrun.delegation.workspace.commands import tail
from agentrun.views.events import Line, Lines, spent
from agentrun.views.streams import STDOUT, Paint, painter, write

_LOG_LINES, _LOG_BYTES = 10, 1500
_GREEN, _RED, _YELLOW, _BOLD, _DIM = "1;32", "1;31", "1;33", "1", "2"
_COLOURS = {"pass": _GREEN, "unchanged": _GREEN, "ok": _GREEN, "failed": _RED}
_COLOURS |= {"proven": _GREEN, "weakened": _RED}


class DelegationLines(Lines):
    def of(self, event: events.Event) -> Line | None:
        if isinstance(event, Progress):
            return Line(event.stage, event.outcome, one_line(event.text))
        if isinstance(event, events.End) and event.status == "rejected":
            return None  # the verdict that follows gives the cause
        return super().of(event)


def print_summary(
    receipt: Receipt,
    *,
    colour: bool = True,
    applied: str | None = None,
    verified: str | None = None,
    before: str = "",
) -> None:
    lines = summary(receipt, painter(colour), applied, verified)
    write(STDOUT, (before + "".join(f"{line}\n" for line in lines)).encode())


def proof_sentence(found: Attempt | Receipt) -> str:
    files = f"; review {named(found.proof_files)}" if found.proof_files else ""
    return one_line(f"proof: {found.proof}: {found.proof_reason}{files}")


def lines_of_tests(tests: TestLists | None) -> list[str]:
    lists = vars(tests or TestLists()).items()
    return [one_line(f"tests {kind}: {named(names)}") for kind, names in lists if names]


def style_of(word: str) -> str:
    return _COLOURS.get(word.strip().lower(), _YELLOW)


def summary(
    receipt: Receipt,
    paint: Paint = lambda text, _: text,
    applied: str | None = None,
    verified: str | None = None,
) -> Iterator[str]:
    """`verified` is the id of a later verification that passed."""
    status = paint(receipt.word, style_of(receipt.word))
    yield f"{status}  {receipt.id}  {subject(receipt)}"
    taken = sum(attempt.duration_ms for attempt in receipt.attempts)
    facts = f"base {receipt.base[:12]}  {spent(taken, receipt.usage)}"
    yield paint(f"{facts}  model {receipt.model_receipt_status}", _DIM)
    if receipt.committed_base:
        own = f"{receipt.committed_base[:12]} with your uncommitted changes"
        yield one_line(f"the base is {own} to {named(receipt.uncommitted)}")
    if receipt.continues:
        yield f"it follows up on {receipt.continues}"
    yield ""
    width = max((len(one_line(attempt.profile)) for attempt in receipt.attempts), default=0)
    for number, attempt in enumerate(receipt.attempts, 1):
        verdict = paint(f"{attempt.word:11}", style_of(attempt.verdict))
        repairs = f", after {counted(attempt.repairs, 'repair')}" if attempt.repairs else ""
        repairs += f", continuing attempt {attempt.started_from}" if attempt.started_from else ""
        name, reason = one_line(attempt.profile).ljust(width), one_line(attempt.reason)
        yield f"{number}. {name}  {verdict}  {reason}{repairs}"
    if shown := receipt.shown_attempt:
        yield from _details(shown, paint)
    yield ""
    yield from (f"{paint('warning', _YELLOW)}: {one_line(text)}" for text in receipt.warnings)
    for label, value in _next_steps(receipt, applied, verified):
        yield f"{label}: {paint(printable(value), _BOLD)}" if value else label


def subject(receipt: Receipt) -> str:
    return one_line(receipt.message.partition("\n")[0])


def _details(attempt: Attempt, paint: Paint) -> Iterator[str]:
    if attempt.diffstat:
        yield ""
        yield from printable(attempt.diffstat).split("\n")
    if attempt.left_out:
        yield paint(f" left out: {one_line(named(attempt.left_out))}", _DIM)
    if checks := attempt.shown_checks:
        yield ""
        for check in checks:
            yield from _check(check, paint)
    if attempt.proof:
        yield ""
        proof = paint(attempt.proof, style_of(attempt.proof))
        yield f"proof: {proof}: {one_line(attempt.proof_reason)}"
        if attempt.proof != "proven" and attempt.proof_files:
            yield f" changed test files: {one_line(named(attempt.proof_files))}"
        yield from (f" {line}" for line in lines_of_tests(attempt.tests))


def _check(check: Check, paint: Paint) -> Iterator[str]:
    word = "ok" if check.passed else "failed"
    ending = "" if check.passed else f"{check.ending}, "
    reused = ", setup reused" if check.setup_reused else ""
    taken = paint(f"({ending}{check.duration_ms / 1000:.1f}s{reused})", _DIM)
    yield f" {paint(f'{word:6}', style_of(word))}  {one_line(check.command)}  {taken}"
    if not check.passed:
        last = printable(tail(check, _LOG_BYTES)).split("\n")[-_LOG_LINES:]
        yield from (f"   | {line}" for line in last if line)
        yield paint(f"   {printable(check.log)}", _DIM)


def _next_steps(
    receipt: Receipt, applied: str | None, verified: str | None
) -> Iterator[tuple[str, str]]:
    for number, attempt in enumerate(receipt.attempts, 1):
        if any(later.started_from == number for later in receipt.attempts) and receipt.passed:
            continue
        if attempt.verdict != "pass" and attempt.workspace:
            yield f"The work of attempt {number} is still in", shlex.quote(attempt.workspace)
        elif attempt.verdict != "pass" and attempt.patch:
            command = f"agentrun show {receipt.id} --diff --attempt {number}"
            yield f"The work of attempt {number}", command
    if not receipt.passed and any(attempt.unfinished for attempt in receipt.attempts):
        yield "Finish it", f'agentrun delegate --continue {receipt.id} --prompt "Continue."'
    if applied:
        yield "It was applied as the branch", applied
    elif receipt.passed:
        yield "Read it", f"agentrun show {receipt.id} --diff"
        flag = " --working-tree" if receipt.committed_base else ""
        yield "Apply it", f"agentrun apply {receipt.id}{flag}"
    elif verified:
        yield (
            f"It passed when it was verified again, as {verified}. Apply it",
            f"agentrun apply {receipt.id}",
        )
    elif receipt.word == NO_CHANGE:
        yield "No change was made. This is not a pass: the work is left to you.", ""
        yield "See why", f"agentrun log {receipt.id}"
    elif receipt.status == "host-fallback-authorized":
        yield "No agent was available. This is not a pass: the work is left to you.", ""
