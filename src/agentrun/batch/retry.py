"""`--retry-failed`: takes over the results that passed from an earlier report."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from agentrun.batch.report import RESULTS
from agentrun.batch.result import GOOD, Result
from agentrun.batch.taskfile.tasks import Item, Tasks
from agentrun.errors import Rejected, reject_os_error

_FIX = "name the folder of an earlier report with --out, or drop --retry-failed"


def earlier_passes(folder: Path, tasks: Tasks) -> Iterator[tuple[Item, Result]]:
    """Yield each item that passed in the folder's report and still has the same goal."""
    items = {(item.task, item.agent, item.try_number): item for item in tasks.items}
    path, is_of_this_file = folder / RESULTS, False
    with reject_os_error(f"--retry-failed cannot read {path}", fix=_FIX), path.open("rb") as lines:
        for result in _parsed(lines, path):
            if not (item := items.get((result.task, result.agent, result.try_number))):
                continue
            is_of_this_file = True
            # An older report names no goal.
            same = result.goal in (None, item.goal) and result.origin == tasks.request(item).repo
            if same and result.status in GOOD:
                yield item, replace(result, kept=True)
    if not is_of_this_file:
        cause = f"{path} has none of these tasks, with this --compare and --tries"
        raise Rejected(cause, fix=_FIX)


def _parsed(lines: Iterable[bytes], path: Path) -> Iterator[Result]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield Result.from_dict(json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise Rejected(f"{path}, line {number}, is not a task's result", fix=_FIX) from None
