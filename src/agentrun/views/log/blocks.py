"""Lays out the blocks of a text log: a heading, and below it text that agentrun did not write.

Every line of such text starts with a bar, so it cannot imitate a heading.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from agentrun._base.sanitize import one_line, printable, shortened
from agentrun.views.streams import Paint

DIM, BOLD = "2", "1"
_LINE_CHARACTERS = 400
_CLOCK_CELLS, _LEVEL_CELLS, _LEAST_CELLS = 6, 2, 12


@dataclass
class Layout:
    paint: Paint = lambda text, _: text
    #: The terminal's width. Without one, no line is wrapped.
    width: int | None = None
    #: Whether to show everything, however long.
    full: bool = False
    #: Whether something has been left out.
    shortened: bool = False

    def line(self, text: str, style: str = "") -> Iterator[str]:
        """A line that starts in the first column."""
        first, *rest = self._wrapped(one_line(text), 2, prose=True)
        yield from (self.paint(row, style) for row in (first, *(f"  {row}" for row in rest)))

    def heading(self, clock: str, depth: int, name: str, style: str, more: str = "") -> str:
        start = clock.rjust(_CLOCK_CELLS - 1) + " " * (1 + _LEVEL_CELLS * depth)
        name, more = one_line(name), one_line(more)
        if self.width:
            room = max(_LEAST_CELLS, self.width - len(start))
            name = fitted(name, room)
            more = fitted(more, room - cell_len(name) - 2)
        painted = (self.paint(text, how) for text, how in ((name, style), (more, DIM)) if text)
        return self.paint(start, DIM) + "  ".join(painted)

    def body(
        self,
        depth: int,
        text: str,
        most: int | None,
        style: str = "",
        *,
        prose: bool = False,
        bar: str = "│",
    ) -> Iterator[str]:
        """Of a text with over `most` lines, show the start and the end."""
        indent = " " * (_CLOCK_CELLS + _LEVEL_CELLS * depth)
        start = indent + self.paint(bar, DIM)
        lines = text.replace("\r\n", "\n").split("\n") if text else []
        pieces = [lines]
        if most and not self.full and len(lines) > most + 1:
            pieces, self.shortened = [lines[: most // 2], lines[most // 2 - most :]], True
        for number, piece in enumerate(pieces):
            if number:
                yield indent + self.paint(f"… {len(lines) - (most or 0):,} more lines", DIM)
            for line in piece:
                if most and not (self.full or prose) and len(line) > _LINE_CHARACTERS:
                    line, self.shortened = shortened(line, _LINE_CHARACTERS), True
                rows = self._wrapped(printable(line), len(indent) + 2, prose=prose)
                yield from (f"{start} {self.paint(row, style)}" if row else start for row in rows)

    def _wrapped(self, line: str, used: int, *, prose: bool) -> list[str]:
        if not self.width:
            return [line]
        line, room = line.expandtabs(4), max(_LEAST_CELLS, self.width - used)
        if cell_len(line) <= room:
            return [line]
        if not prose:
            return chop_cells(line, room)
        return [row.plain.rstrip() for row in Text(line).wrap(self._console, room, overflow="fold")]

    @cached_property
    def _console(self) -> Console:
        return Console()


def fitted(text: str, cells: int) -> str:
    """Cut the text to a width on the screen, ending with `…` if any was removed."""
    if cell_len(text) <= cells:
        return text
    return chop_cells(text[: 4 * cells], cells - 1)[0] + "…" if cells > 2 else ""
