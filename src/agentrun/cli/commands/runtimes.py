"""`agentrun runtimes`: lists each runtime plugin, what it supports, and how it was verified."""

import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence

from agentrun._base.sanitize import one_line
from agentrun.doctor.listing import Listing, listings
from agentrun.events import json_line
from agentrun.options.parser import Parser
from agentrun.views import streams

_EXAMPLES = """\
examples:
  agentrun runtimes
  agentrun runtimes --json | jq -r '.[] | select(.path) | .name'      those that are installed

It starts no CLI. `agentrun doctor` does, and checks that each works.
"""
_LABEL_WIDTH = 12
_READABLE = " (the agent can read it)"


def parser() -> Parser:
    parser = Parser(
        prog="agentrun runtimes",
        description="List the runtime plugins, what each supports, and how it was verified.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def main(argv: Sequence[str]) -> int:
    as_json = parser().parse(argv).json
    found = listings(os.environ)
    streams.print_line(json_line(found) if as_json else "\n\n".join(map(_block, found)))
    return 0


def _block(listing: Listing) -> str:
    aliases = f" (also {', '.join(listing.aliases)})" if listing.aliases else ""
    lines = [one_line(f"{listing.name}{aliases}, from {listing.source}")]
    width = max(40, shutil.get_terminal_size((100, 24)).columns - 1)
    for label, text in _facts(listing):
        lines += textwrap.wrap(
            one_line(text),
            width,
            initial_indent=f"  {label}".ljust(_LABEL_WIDTH),
            subsequent_indent=" " * _LABEL_WIDTH,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return "\n".join(lines)


def _facts(listing: Listing) -> Iterator[tuple[str, str]]:
    if listing.error:
        yield "broken", listing.error
        return
    if listing.executable is None:
        yield "cli", "the command after `--`"
    else:
        install = f": {listing.install}" if listing.install else ""
        yield "cli", listing.path or f"{listing.executable} is not installed{install}"
    if listing.verified:
        yield "verified", f"run for real, with {listing.version_tried}"
    else:
        yield "verified", "no: unverified, never run against the real CLI"
    yield "options", " ".join(listing.options) or "only those that every runtime takes"
    shield = "" if listing.services else _READABLE
    yield "keys", ", ".join(listing.keys) + shield if listing.keys else "none"
    if listing.protocols:
        yield "services", f"any that speaks {' or '.join(listing.protocols)}, by --service"
    logins = (each.service + ("" if each.shielded else _READABLE) for each in listing.logins)
    yield "logins", f"{', '.join(logins)}, from {listing.login_file}" if listing.logins else "none"
    for name, install in listing.needs.items():
        yield "needs", f"{name} ({install})"
    for caveat in listing.caveats:
        yield "note", caveat
