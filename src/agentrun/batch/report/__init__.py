"""The three files that tell of a batch. Each is written as a stream, and appears whole."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from agentrun.batch.report import junit, page
from agentrun.batch.report.summary import Heading, Summary
from agentrun.batch.result import Result
from agentrun.events import json_line

RESULTS, JUNIT, PAGE = NAMES = ("results.jsonl", "junit.xml", "report.html")


def write(folder: Path, heading: Heading, results: Iterable[Result]) -> Summary:
    """`results` is read once, so the three agree even while the batch runs."""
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
    draft = path.with_name(f".{path.name}.new")
    try:
        with open(draft, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
