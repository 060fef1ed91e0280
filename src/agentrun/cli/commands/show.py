"""`agentrun show`: prints a delegation's receipt or diff, or lists all delegations."""

import os
from collections.abc import Sequence
from datetime import datetime

from agentrun._base.sanitize import one_line, printable, shortened
from agentrun.delegation.fallback import waiting_for
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage import records
from agentrun.errors import Rejected, reject_os_error
from agentrun.history.waiting import current_wait
from agentrun.options.parser import Parser
from agentrun.views import streams
from agentrun.views.receipts import print_summary, style_of, subject
from agentrun.views.review import review

_SUBJECT_WIDTH = 72
_DIFF_STYLES = (("diff ", "1"), ("+++", "1"), ("---", "1"), ("+", "32"), ("-", "31"), ("@@", "36"))


def parser() -> Parser:
    parser = Parser(
        prog="agentrun show",
        description="Print the receipt of a delegation. With no ID, list them all.",
    )
    parser.add_argument("id", metavar="ID", nargs="?", help="a delegation's id, or a unique prefix")
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--json", action="store_true", help="print the receipt as JSON")
    shape.add_argument("--diff", action="store_true", help="print the change, for `git apply`")
    shape.add_argument("--markdown", action="store_true", help="print the receipt for a reviewer")
    parser.add_argument(
        "--attempt", metavar="N", type=int, help="for --diff (default: the last with a change)"
    )
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    if flags.attempt is not None and not flags.diff:
        raise Rejected("--attempt chooses a diff; add --diff")
    if flags.id is None:
        if flags.diff or flags.markdown:
            flag = "--diff" if flags.diff else "--markdown"
            raise Rejected(f"{flag} needs a delegation's id; `agentrun show` lists them")
        return _list(as_json=flags.json)
    record = records.find(flags.id, os.environ)
    receipt = record.require_receipt()
    if flags.json:
        streams.print_line(receipt.to_json())
    elif flags.diff:
        _print_diff(receipt, flags.attempt)
    elif flags.markdown:
        streams.write(streams.STDOUT, review(receipt).encode())
    elif wait := current_wait(record, receipt, os.environ):
        print_summary(receipt, before=one_line(f"Its batch is {waiting_for(wait)}. So far:") + "\n")
    else:
        verified = record.verified
        print_summary(receipt, applied=record.applied, verified=verified.id if verified else None)
    return 0


def _list(*, as_json: bool) -> int:
    found: list[tuple[Receipt, records.Record]] = []
    for record in records.records(os.environ):
        try:
            found.append((record.require_receipt(), record))
        except Rejected as error:
            streams.warn(str(error))
    found.sort(key=lambda pair: pair[0].time)
    if as_json:
        streams.print_line("[" + ",".join(receipt.to_json() for receipt, _ in found) + "]")
        return 0
    paint = streams.painter()
    words = [
        "waiting" if current_wait(record, receipt, os.environ) else receipt.word
        for receipt, record in found
    ]
    width = max(map(len, words), default=0)
    for word, (receipt, record) in zip(words, found, strict=True):
        status = paint(word.ljust(width), style_of(word))
        when = f"{datetime.fromisoformat(receipt.time).astimezone():%Y-%m-%d %H:%M}"
        task = f"{one_line(os.path.basename(receipt.repo))}: {subject(receipt)}"
        task = shortened(task, _SUBJECT_WIDTH)
        if receipt.proof and receipt.proof != "proven":
            task += "  " + paint(f"({receipt.proof})", style_of(receipt.proof))
        task += "  (applied)" if record.applied else ""
        streams.print_line(f"{receipt.id}  {when}  {status}  {task}")
    return 0


def _print_diff(receipt: Receipt, number: int | None) -> None:
    attempts = receipt.attempts
    if number is not None and not 1 <= number <= len(attempts):
        raise Rejected(f"there is no attempt {number}; `agentrun show {receipt.id}` lists them")
    if number is not None:
        attempts = (attempts[number - 1],)
    elif receipt.status == "unchanged":
        attempts = ()
    if not (patch := next((each.patch for each in reversed(attempts) if each.patch), None)):
        streams.warn("nothing was changed")
        return
    with reject_os_error(f"cannot read {patch}", fix="delegate the task again"):
        file = open(patch, "rb")  # noqa: SIM115
    paint, terminal = streams.painter(), os.isatty(streams.STDOUT)
    with file:
        while lines := file.readlines(1 << 16):
            if terminal:
                texts = (printable(line.decode(errors="backslashreplace"))[:-1] for line in lines)
                streams.print_lines(paint(text, _diff_style(text)) for text in texts)
            else:
                streams.write(streams.STDOUT, b"".join(lines))


def _diff_style(line: str) -> str:
    return next((style for start, style in _DIFF_STYLES if line.startswith(start)), "")
