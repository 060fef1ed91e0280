"""Draws live-view.svg: the screen of a real Claude Code run against the scripted model.

Run it with the development environment's Python, once the test CLIs are installed.
"""

import io
import sys
import tempfile
from itertools import groupby
from pathlib import Path

import pyte
from rich.console import Console
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from support.harness import CliHarness  # noqa: E402
from support.terminal import Terminal  # noqa: E402

COLUMNS, LINES = 96, 30
COMMAND = ("claude-code", "--script", "steps.json", "--prompt", "Make the date tests pass")
PROJECT = {
    "dates.py": "def is_leap(year):\n    return year % 4 == 0\n",
    "test_dates.py": "from dates import is_leap\n\nassert not is_leap(1900)\n",
    "Makefile": "test:\n\t@python3 test_dates.py && sleep 60\n",
}
FIXED = "from calendar import isleap as is_leap\n"
REVIEW = [
    {"run": "grep -rn is_leap .", "usage": {"cache_write_tokens": 6200}},
    {"run": "make test", "usage": {"cache_read_tokens": 6200}},
]
STEPS = [
    {"run": "python3 test_dates.py", "usage": {"cache_write_tokens": 14_000}},
    {"run": "curl -sS https://pypi.example/simple/", "usage": {"cache_read_tokens": 14_000}},
    {"write": "dates.py", "content": FIXED, "usage": {"cache_read_tokens": 14_300}},
    {"subagent": "Check the callers of is_leap", "steps": REVIEW},
]
THEME = TerminalTheme(
    (24, 26, 32),
    (220, 223, 228),
    [
        *((24, 26, 32), (240, 113, 120), (152, 195, 121), (229, 192, 123)),
        *((97, 175, 239), (198, 140, 232), (86, 192, 204), (220, 223, 228)),
    ],
)
# rich's own template loads a font from the web.
SVG = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>
.{unique_id}-matrix, .{unique_id}-title {{
  font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace; font-size: {char_height}px;
}}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def screen():
    """Return the screen's rows of cells, captured while the subagent is running."""
    with tempfile.TemporaryDirectory() as root:
        cli = CliHarness(root, sandbox=True, real_clis=True)
        cli.script(*STEPS).rename(cli.cwd / "steps.json")
        cli.repo(PROJECT)
        with Terminal(cli, *COMMAND, columns=COLUMNS, lines=LINES) as terminal:
            height = len(terminal.wait_for("  Bash: make test", "0:08"))
            written = terminal.written
            terminal.type("\x03")
            terminal.finish()
    shown = pyte.Screen(COLUMNS, LINES)
    pyte.ByteStream(shown).feed(written.replace(b"\x1b[2m", b"\x1b[90m"))  # pyte has no faint text
    return [[shown.buffer[y][x] for x in range(COLUMNS)] for y in range(height)]


def main():
    console = Console(record=True, width=COLUMNS, file=io.StringIO(), highlight=False)
    console.print(Text(f'$ agentrun {" ".join(COMMAND[:-1])} "{COMMAND[-1]}"'))
    colours = {"default": None, "brightblack": "#8b929e", "brown": "yellow"}
    for row in screen():
        line = Text()
        for (colour, bold), cells in groupby(row, lambda cell: (cell.fg, cell.bold)):
            text = "".join(cell.data for cell in cells)
            line.append(text, Style(color=colours.get(colour, colour), bold=bold))
        console.print(line)
    console.save_svg(
        str(HERE / "live-view.svg"),
        title="",
        theme=THEME,
        code_format=SVG,
        unique_id="live",
        font_aspect_ratio=0.602,
    )


if __name__ == "__main__":
    main()
