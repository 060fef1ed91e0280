"""`agentrun log`: prints what an agent did, for a person or for another program."""

import os
from collections.abc import Sequence

from agentrun.errors import Rejected
from agentrun.options.parser import Parser
from agentrun.views import streams
from agentrun.views.log.blocks import Layout
from agentrun.views.log.formats import FORMATS, render

_EXAMPLES = """\
formats:
  text    for a terminal (default)
  html    one page that needs no other file
  jsonl   the transcript as it is stored
  atif    the trajectory format of Harbor
  script  a file for --script, which plays the run again with no account

examples:
  agentrun log --follow
  agentrun log 3f2a --format html > run.html
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun log",
        description="Print the steps of a run, or of all the runs and checks of a delegation.",
        epilog=_EXAMPLES,
    )
    parser.add_argument(
        "id", metavar="ID", nargs="?", help="an id or a unique prefix (default: the latest)"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on until it has ended")
    parser.add_argument(
        "--full",
        action="store_true",
        help="shorten no text, and add reasoning, the CLI's own prompts and each step's tokens",
    )
    parser.add_argument("--format", choices=FORMATS, default="text", help="see below")
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    if flags.full and flags.format != "text":
        raise Rejected(f"--full is for text, not for {flags.format}", fix="drop it")
    if flags.format == "html" and os.isatty(streams.STDOUT):
        raise Rejected("a page is of no use on a terminal", fix="add `> run.html`")
    layout = Layout(streams.painter(), streams.terminal_width(), flags.full)
    for piece in render(os.environ, flags.id, flags.format, layout, follow=flags.follow):
        streams.write(streams.STDOUT, piece.encode())
    return 0
