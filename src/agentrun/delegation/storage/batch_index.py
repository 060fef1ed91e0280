"""Lists the delegations of each batch, since its report may be moved or replaced.

batch-history/ID/entries.jsonl   a line for each result, with some fields of results.jsonl
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from agentrun._base.atomic import atomic_write
from agentrun._base.locations import make_state_dir, state_dir
from agentrun.delegation.task import JsonRecord
from agentrun.errors import Rejected, reject_os_error

FORMAT = 1
#: The history removes a batch's folder when it has expired.
_FOLDER = "batch-history"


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


def index_file(batch: str, environ: Mapping[str, str]) -> Path:
    return Path(state_dir(environ), _FOLDER, batch, "entries.jsonl")


def save_index(batch: str, results: Path, environ: Mapping[str, str]) -> None:
    """`results` is the batch's results.jsonl."""
    make_state_dir(environ, _FOLDER, batch)
    with atomic_write(index_file(batch, environ)) as file:
        file.writelines(f"{json.dumps(e.to_dict())}\n".encode() for e in read_entries(results))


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
