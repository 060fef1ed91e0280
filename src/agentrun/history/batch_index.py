"""Lists the delegations of each batch, since its report may be moved or replaced.

batch-history/ID/entries.jsonl   a line for each result, with some fields of results.jsonl
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agentrun._base.atomic import atomic_write
from agentrun.delegation.task import JsonRecord
from agentrun.errors import Rejected, reject_os_error
from agentrun.history.batches import BatchRecord

FORMAT = 1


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


def save_index(batch: BatchRecord, results: Path) -> None:
    """`results` is the batch's results.jsonl. Call it while the record is held."""
    with atomic_write(batch.index_file) as file:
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
