"""`agentrun probe`: tests a profile with its model service, or a CLI with the scripted model."""

import os
from collections.abc import Sequence

from agentrun._base.sanitize import one_line
from agentrun.cli.signals import Signals
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.probe import table
from agentrun.delegation.probe.run import GATE, PROFILE_VARIABLE, gated_profile, probe
from agentrun.delegation.probe.table import NOT_RUN, ProbeRow
from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from agentrun.options.words import split_args
from agentrun.runner.context import RunContext
from agentrun.runner.outcome import exit_code
from agentrun.views import streams
from agentrun.views.events import aligned
from agentrun.views.receipts import style_of

_COLUMNS = (
    *("profile", "probe", "model_receipt", "transport", "changed_paths", "retention"),
    *("canonical_checkout", "conclusion"),
)
_CELL_WIDTH = 40
_EPILOG = f"""\
examples:
  agentrun probe                  the table of real probes; starts nothing
  agentrun probe --scripted       each installed CLI, with no account
  {GATE}=1 {PROFILE_VARIABLE}=codex agentrun probe

exit codes:
  0 PASS or not run, 1 failed, 2 rejected, 5 unavailable
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun probe",
        usage="%(prog)s [--json] [--scripted [PROFILE...]] [options]",
        description="Delegate a tiny task in a temporary repository, and check the result.",
        epilog=_EPILOG,
    )
    parser.add_argument("profiles", metavar="PROFILE", nargs="*", help="only with --scripted")
    parser.add_argument("--scripted", action="store_true", help="use the scripted model")
    parser.add_argument("--json", action="store_true", help="print an array of rows")
    add_flags(parser, "probe")
    return parser


def main(argv: Sequence[str]) -> int:
    words, args = split_args(argv)
    flags = parser().parse(words)
    options = read_flags(flags, "probe", args)
    if flags.profiles and not flags.scripted:
        raise Rejected(f"a real probe takes its profile from {PROFILE_VARIABLE}; or add --scripted")
    signals = Signals(started=True)
    context = DelegationContext(cancel=signals.cancel, settings=load_settings(options.config))
    if flags.scripted:
        rows = probed = _scripted(flags.profiles, options, context)
    else:
        name = gated_profile(os.environ)
        probed = [probe(name, options, context, scripted=False)] if name else []
        rows = table.table(os.environ)
    text = json_line([row.to_dict() for row in rows]) if flags.json else _table(rows, probed)
    streams.print_line(text)
    if context.cancel.is_set():
        return exit_code("interrupted", context.cancel.signal)
    conclusions = {row.conclusion for row in probed}
    if "failed" in conclusions:
        return 1
    return 5 if "unavailable" in conclusions or conclusions == {NOT_RUN} else 0


def _scripted(names: Sequence[str], options: Options, context: DelegationContext) -> list[ProbeRow]:
    """Probe the named profiles, or else every installed runtime that supports `--script`."""
    settings = context.settings
    labels = [table.label_of(name, settings) for name in names]  # before any CLI starts
    skipped = {}
    if not names:
        run_context = RunContext(settings.resolve("probe", options), context.environ)
        names = labels = list(runtimes := table.runtimes())
        for label, runtime in runtimes.items():
            if not runtime.services:
                skipped[label] = "its model calls do not pass the gateway"
            elif not run_context.find(runtime.executable or ""):
                skipped[label] = f"{runtime.executable} is not on PATH"
    return [
        ProbeRow(profile=label, reason=skipped.get(label, "it was interrupted"))
        if label in skipped or context.stopping
        else probe(name, options, context, scripted=True)
        for name, label in zip(names, labels, strict=True)
    ]


def _table(rows: Sequence[ProbeRow], probed: Sequence[ProbeRow]) -> str:
    paint = streams.painter()
    cells = [[name.replace("_", " ") for name in _COLUMNS]]
    for row in rows:
        *first, last = (one_line(getattr(row, name))[:_CELL_WIDTH] for name in _COLUMNS)
        cells.append([*first, last if last == NOT_RUN else paint(last, style_of(last))])
    head, *body = aligned(cells)
    lines = [paint(head, "1"), *body, ""]
    for row in probed:
        receipt = f" (agentrun show {row.receipt})" if row.receipt else ""
        lines.append(one_line(f"{row.profile}: {row.reason}{receipt}"))
    if not probed:
        lines.append(f"No probe ran. A real one needs {GATE}=1 and {PROFILE_VARIABLE}=PROFILE.")
    return "\n".join(lines)
