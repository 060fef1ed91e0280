"""Draws the live view with rich. Untrusted text is never read as markup."""

import io
import os
from collections.abc import Callable
from itertools import islice

from rich import box
from rich.console import COLOR_SYSTEMS, Console
from rich.panel import Panel
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from agentrun._base.sanitize import one_line
from agentrun.events import Start
from agentrun.views.events import Line, spent, tokens
from agentrun.views.live.activity import Activity, AgentActivity

FRAME_S = 0.1
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MAX_AGENTS = 12
_MAX_WIDTH = 140
#: Below these widths the panel drops the model, then the tokens, and then it is not drawn.
_WITH_MODEL, _WITH_TOKENS, _MIN_WIDTH = 72, 48, 28
_MIN_HEIGHT = 6

# The terminal's own 16 colours, which are readable on its background.
_WHO = {"main": "cyan", "end": "bold", "note": "yellow", "warning": "yellow", "stderr": "dim"}
_SUBAGENT = "magenta"
_WHAT = {
    **dict.fromkeys(("prompt", "text", "start"), "dim"),
    **dict.fromkeys(("failed", "denied", "rejected", "net denied"), "bold red"),
    **dict.fromkeys(("timeout", "limit", "interrupted", "unavailable"), "bold yellow"),
    "tool": "bold",
    **dict.fromkeys(("finished", "pass", "unchanged"), "bold green"),
}


class Painter:
    def __init__(self) -> None:
        self._colour = not os.environ.get("NO_COLOR")
        self._console = Console(
            file=io.StringIO(),
            force_terminal=True,
            force_jupyter=False,
            color_system="standard",
            no_color=not self._colour,
            markup=False,
            emoji=False,
            highlight=False,
        )

    def line(self, line: Line) -> str:
        """Colour a line of the text format. The terminal wraps it, so it can be copied whole."""
        parts = (
            self.styled(f"[{line.who}]", _WHO.get(line.who, _SUBAGENT if "#" in line.who else "")),
            self.styled(line.what, _WHAT.get(line.what, "")),
            self.styled(line.text, "dim" if line.who == "stderr" else ""),
        )
        return " ".join(filter(None, parts))

    def panel(
        self,
        activity: Activity,
        name: Callable[[str | None], str],
        now: float,
        size: os.terminal_size,
    ) -> list[str]:
        """Render the panel's rows. They leave the last column and half of the screen free."""
        width = min(size.columns - 1, _MAX_WIDTH)
        if width < _MIN_WIDTH or size.lines < _MIN_HEIGHT:
            return []
        room = max(1, min(_MAX_AGENTS, size.lines // 2 - 3))
        table = _table(width)
        for id, agent in islice(activity.agents.items(), room):
            cells = _cells(agent, _short(name(id), width // 4), now)
            table.add_row(*(cells[str(column.header)] for column in table.columns))
        hidden = len(activity.agents) - room
        totals = [f"{hidden} more"] if hidden > 0 else []
        totals += spent(0, activity.usage).split("  ")[1:]
        panel = Panel(
            table,
            box=box.ROUNDED,
            border_style="dim",
            title=_caption(_title(activity.start), width),
            title_align="left",
            subtitle=_caption(list(map(Text, totals)), width),
            subtitle_align="right",
        )
        self._console.size = (width, size.lines)
        with self._console.capture() as drawn:
            self._console.print(panel)
        return drawn.get().rstrip("\n").split("\n")

    def styled(self, text: str, definition: str) -> str:
        if not (text and definition):
            return text
        style = Style.parse(definition)
        style = style if self._colour else style.without_color
        return style.render(text, color_system=COLOR_SYSTEMS["standard"])


def _table(width: int) -> Table:
    columns = {
        "agent": Column(),
        "model": Column(max_width=width // 4),
        "tool": Column(ratio=1),
        "time": Column(justify="right"),
        "tokens": Column(justify="right"),
    }
    if width < _WITH_MODEL:
        del columns["model"]
    if width < _WITH_TOKENS:
        del columns["tokens"]
    for header, column in columns.items():
        column.header, column.no_wrap, column.overflow = header, True, "ellipsis"
    return Table(*columns.values(), box=None, pad_edge=False, expand=True, show_header=False)


def _cells(agent: AgentActivity, name: str, now: float) -> dict[str, Text]:
    spinner = _SPINNER[int(now / FRAME_S) % len(_SPINNER)]
    indent = " " * min(agent.depth, 4)
    tool = Text("thinking", "dim")
    if agent.tools:
        others = f"(+{len(agent.tools) - 1}) " if len(agent.tools) > 1 else ""
        tool = Text(others + one_line(next(reversed(agent.tools.values()))))
    return {
        "agent": Text(f"{indent}{spinner} {name}", _SUBAGENT if agent.depth else _WHO["main"]),
        "model": Text(one_line((agent.model or "")[:_MAX_WIDTH]), "dim"),
        "tool": tool,
        "time": Text(clock(now - agent.started)),
        "tokens": Text(f"{tokens(agent.tokens)} tok" if agent.tokens else ""),
    }


def _short(name: str, cells: int) -> str:
    """Shorten a subagent's name. Its number is kept, because that identifies it."""
    kind, mark, number = name.rpartition("#")
    return fit(kind, max(2, cells - len(mark + number))) + mark + number


def fit(text: str, cells: int, *, pad: bool = False) -> str:
    """Cut the text to this many terminal cells."""
    fitted = Text(text)
    fitted.truncate(cells, overflow="ellipsis", pad=pad)
    return fitted.plain


def _title(start: Start) -> list[Text]:
    runtime = Text(one_line(start.runtime), "bold")
    if start.sandbox == "none":
        return [runtime, Text("no sandbox", "yellow")]
    return [runtime, Text(start.sandbox, "dim"), Text(f"network {start.network.mode}", "dim")]


def _caption(parts: list[Text], width: int) -> Text | None:
    """Join as many of the parts as fit into the border."""
    while len(parts) > 1 and sum(part.cell_len + 2 for part in parts) > width - 4:
        parts = parts[:-1]
    return Text("  ", "not dim").join(parts) if parts else None


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
