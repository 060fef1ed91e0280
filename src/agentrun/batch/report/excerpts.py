"""Size-limited excerpts of patches, and each task's share of a report."""

import itertools
import os
import re
from contextlib import suppress
from typing import NamedTuple

from agentrun.views.pages.text import valid_in_xml

#: All the excerpts of a file together are about this large, however many tasks it has.
_TOTAL_BYTES = 12 << 20
_LEAST_BYTES, _MOST_BYTES = 1 << 10, 128 << 10
_HEADER = re.compile(r"(index|similarity|rename to|---|\+\+\+) ")


class Diff(NamedTuple):
    #: Runs of lines of one kind: `file`, `hunk`, `add`, `del`, or `same`.
    runs: list[tuple[str, str]]
    cut: bool


def share(tasks: int) -> int:
    """How many bytes of its logs, and as many of its patches, a task may show."""
    return max(_LEAST_BYTES, min(_MOST_BYTES, _TOTAL_BYTES // 2 // max(1, tasks)))


def diff(patch: str | None, size: int) -> Diff | None:
    with suppress(OSError), open(patch or os.devnull, "rb") as file:
        data = file.read(size + 1)
        cut = len(data) > size
        data = (data.rpartition(b"\n")[0] or data) if cut else data.removesuffix(b"\n")
        # Not `clean`: an escape sequence in a file is part of the change.
        text = valid_in_xml(data.decode(errors="backslashreplace"))
        groups = itertools.groupby(_kinds(text.split("\n")), lambda pair: pair[0])
        runs = [(kind, "\n".join(line for _, line in group)) for kind, group in groups]
        return Diff(runs, cut) if data else None
    return None


def _kinds(lines: list[str]) -> list[tuple[str, str]]:
    shown, part = [], "header"
    for line in lines:
        if line.startswith("diff --git "):
            part, names = "header", line.removeprefix("diff --git ")
            found = re.fullmatch(r"a/(.*) b/\1", names) or re.fullmatch(r"a/.* b/(.*)", names)
            shown.append(("file", found[1] if found else names))
        elif line.startswith("@@"):
            part = "hunk"
            shown.append(("hunk", line))
        elif part == "hunk":
            shown.append(({"+": "add", "-": "del"}.get(line[:1], "same"), line))
        elif part == "header" and not _HEADER.match(line):
            part = "binary" if line == "GIT binary patch" else part
            shown.append(("hunk", "binary file" if part == "binary" else line))
    return shown
