"""Formats the history as a table. A narrow terminal gets fewer columns."""

import os
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from agentrun._base.sanitize import one_line, shortened
from agentrun._base.times import seconds
from agentrun.history.items import HistoryItem
from agentrun.views.formatting import clock, duration, money
from agentrun.views.log.blocks import DIM, fitted
from agentrun.views.receipts import style_of
from agentrun.views.streams import Paint

_HEADINGS = ("ID", "KIND", "STARTED", "STATUS", "TIME", "COST", "AGENT")
#: The order in which columns make room for the title.
_DISPENSABLE = ("AGENT", "TIME", "KIND", "STARTED")
_ID_CHARACTERS, _AGENT_CELLS, _LEAST_TITLE_CELLS, _TITLE_CHARACTERS = 12, 24, 20, 120


def table(items: Sequence[HistoryItem], paint: Paint, width: int | None) -> Iterator[str]:
    rows = [{name: name for name in _HEADINGS}, *map(_cells, items)]
    widths = {name: max(cell_len(row[name]) for row in rows) for name in _HEADINGS}

    def room() -> int:
        return width - sum(each + 2 for each in widths.values()) if width else _TITLE_CHARACTERS * 2

    for name in _DISPENSABLE:
        if room() < _LEAST_TITLE_CELLS:
            del widths[name]
    for row, title in zip(rows, ["TITLE", *map(_title, items)], strict=True):
        cells = []
        for name, cells_wide in widths.items():
            text, gap = row[name], " " * (cells_wide - cell_len(row[name]))
            if name == "STATUS" and row is not rows[0]:
                text = paint(text, style_of(text))
            cells.append(gap + text if name in ("TIME", "COST") else text + gap)
        line = "  ".join([*cells, fitted(title, room())]).rstrip()
        yield paint(line, DIM) if row is rows[0] else line


def _cells(item: HistoryItem) -> dict[str, str]:
    values = (
        item.id[:_ID_CHARACTERS] if item.kind == "run" else item.id,
        item.kind,
        clock(seconds(item.started), "%b %d %H:%M"),
        item.word,
        "-" if item.duration_ms is None else duration(item.duration_ms),
        "-" if item.cost_usd is None else money(item.cost_usd),
        fitted(one_line(", ".join(item.agents)), _AGENT_CELLS) or "-",
    )
    return dict(zip(_HEADINGS, map(one_line, values), strict=True))


def _title(item: HistoryItem) -> str:
    if item.tasks is not None:
        text = f"{item.title}: {item.passed} of {item.tasks} passed"
    else:
        place = item.task or (None if item.delegation else os.path.basename(item.folder or ""))
        text = f"{place}: {item.title}" if place else item.title
    return shortened(one_line(text), _TITLE_CHARACTERS)
