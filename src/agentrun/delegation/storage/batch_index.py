"""Lists the delegations of each batch, since its report may be moved or replaced.

batches/reports/ID.jsonl   a line for each result, with some of the fields of results.jsonl
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from agentrun._base.atomic import atomic_write
from agentrun._base.locations import make_state_dir, state_dir
from agentrun.delegation.task import JsonRecord
from agentrun.errors import Rejected, reject_os_error

FORMAT = 1
_FOLDER = ("batches", "reports")


@dataclass(frozen=True, kw_only=True)
class BatchEntry(JsonRecord):
    format: int = FORMAT
    #: The delegation's id.
    id: str
    task: str
    #: The repository, as the task names it.
    origin: str
    status: str
    proof: str | None = None


def save_index(batch: str, results: Path, environ: Mapping[str, str]) -> None:
    """`results` is the batch's results.jsonl."""
    with atomic_write(Path(make_state_dir(environ, *_FOLDER), f"{batch}.jsonl")) as file:
        file.writelines(f"{json.dumps(e.to_dict())}\n".encode() for e in read_entries(results))


def find_indexes(prefix: str, environ: Mapping[str, str]) -> list[Path]:
    """The files of the batches whose id starts with the prefix."""
    folder = Path(state_dir(environ), *_FOLDER)
    return sorted(folder.glob(f"{prefix}*.jsonl")) if re.fullmatch("[0-9a-f]+", prefix) else []


def read_entries(path: Path) -> Iterable[BatchEntry]:
    """Read an index, or a report's results.jsonl."""
    with reject_os_error(f"cannot read {path}"), path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entry = BatchEntry.from_dict(json.loads(line))
            except (ValueError, RecursionError):
                raise Rejected(f"{path}, line {number}, is not a task's result") from None
            if entry.format > FORMAT:
                raise Rejected(f"{path} is from a newer agentrun", fix="upgrade this one")
            yield entry
