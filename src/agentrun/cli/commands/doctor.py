"""`agentrun doctor`: checks that a run would work on this machine, and suggests fixes."""

import os
from collections.abc import Iterable, Iterator, Sequence

from agentrun._base.sanitize import one_line
from agentrun.cli.signals import Signals
from agentrun.doctor.finding import DoctorRow
from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.options.words import split_args
from agentrun.runner.outcome import exit_code
from agentrun.views import streams

_COLOURS = {"ok": "32", "skip": "33", "fail": "31"}
_EXAMPLES = """\
examples:
  agentrun doctor                          every runtime; skips those that are not installed
  agentrun doctor codex --env-file .env    with the options of the run that you plan
  agentrun doctor acp -- opencode acp
  agentrun doctor --json | jq '.[] | select(.status == "fail")'

It exits 1 if a row fails. It contacts no model service, and costs nothing.
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun doctor",
        usage="%(prog)s [RUNTIME|PROFILE ...] [options] [-- runtime args]",
        description="Check each CLI, its login, the sandbox and the network, and run one turn.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("names", nargs="*", metavar="RUNTIME", help="or a profile; default: all")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_flags(parser, "doctor")
    return parser


def main(argv: Sequence[str]) -> int:
    from agentrun.doctor.run import NO_RUNTIME, Doctor

    words, args = split_args(argv)
    flags = parser().parse(words)
    if args and len(flags.names) != 1:
        raise Rejected("runtime args are for one runtime; name it, as in `doctor acp -- COMMAND`")
    given = read_flags(flags, "doctor", args)
    signals = Signals(started=True)
    doctor = Doctor(flags.names, load_settings(given.config), given, os.environ, signals.cancel)
    if flags.json:
        rows = list(doctor.rows())
        streams.print_line(json_line([row._asdict() for row in rows]))
    else:
        rows = list(_printed(doctor.rows(), max(map(len, [NO_RUNTIME, *doctor.names]))))
    if signals.cancel.is_set():
        return exit_code("interrupted", signals.cancel.signal)
    return int(any(row.status == "fail" for row in rows))


def _printed(rows: Iterable[DoctorRow], width: int) -> Iterator[DoctorRow]:
    """Print and yield each row as soon as it is known. A repeated failure is explained once."""
    paint = streams.painter()
    first: dict[tuple[str, str], str] = {}
    for row in rows:
        detail, mark = row.detail, paint(f"[{row.status}]".ljust(6), _COLOURS[row.status])
        first_runtime = first.setdefault((row.check, detail), row.runtime)
        if row.status == "fail" and first_runtime != row.runtime:
            detail = f"as for {first_runtime}"
        cells = (one_line(row.runtime).ljust(width), one_line(row.check).ljust(10))
        streams.print_line(f"{mark} {'  '.join(cells)}  {one_line(detail)}")
        yield row
