"""The state of an Execution that is saved between processes."""

from pathlib import Path
from typing import NamedTuple

from agentrun.plugin.provider import Rejected, Report, Turn, read_note

INTERRUPTED = Report("active", "at an interrupt; its log says what it asks", resumable=True)


class Thread(NamedTuple):
    id: str
    #: `FILE.py:NAME` or `MODULE:NAME`, within `cwd`.
    graph: str
    cwd: str


def thread_note(turn: Turn) -> Path:
    return turn.execution_folder / "thread.json"


def interrupts_note(turn: Turn) -> Path:
    """The ids of the interrupts at which the dispatch stopped. Absent unless it did."""
    return turn.folder / "interrupts.json"


def checkpoints(turn: Turn) -> Path:
    return turn.execution_folder / "checkpoints.sqlite3"


def thread_of(turn: Turn) -> Thread:
    if not (note := read_note(thread_note(turn))):
        raise Rejected(f"the thread of Execution {turn.execution_id} is lost; start a new one")
    return Thread(*note)
