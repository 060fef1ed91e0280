"""Writes a batch's three report files. Each is streamed, and replaced atomically."""

import json
from collections.abc import Iterable
from pathlib import Path

from agentrun._base.atomic import atomic_write
from agentrun.batch.report import junit, page
from agentrun.batch.report.summary import Heading, Summary
from agentrun.batch.result import Result
from agentrun.events import json_line

RESULTS, JUNIT, PAGE = NAMES = ("results.jsonl", "junit.xml", "report.html")


def write(folder: Path, heading: Heading, results: Iterable[Result]) -> Summary:
    """Write the files. `results` is read once, so they agree even while the batch runs."""
    summary = Summary(heading)
    offsets: list[int] = []

    def lines() -> Iterable[str]:
        offset = 0
        for result in results:
            summary.add(result)
            offsets.append(offset)
            offset += len((line := f"{json_line(result.to_dict())}\n").encode())
            yield line

    _replace(folder / RESULTS, lines())
    with open(folder / RESULTS, "rb") as file:

        def load(number: int) -> Result:
            file.seek(offsets[number])
            return Result.from_dict(json.loads(file.readline()))

        _replace(folder / JUNIT, junit.render(summary, load))
        _replace(folder / PAGE, page.render(summary, load))
    return summary


def _replace(path: Path, pieces: Iterable[str]) -> None:
    # The draft has a fixed name, so the next write replaces one that a kill left behind.
    with atomic_write(path, draft=path.with_name(f".{path.name}.new")) as file:
        file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
