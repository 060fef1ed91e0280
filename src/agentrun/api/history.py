"""Reads the history from Python. An id may be shortened to a unique prefix."""

import os
from typing import Literal

from agentrun.history.index import HistoryIndex
from agentrun.history.items import HistoryItem
from agentrun.transcript.steps import Transcript
from agentrun.views.log.blocks import Layout
from agentrun.views.log.formats import find_log, recorded_runs, render


def runs(id: str | None = None) -> list[HistoryItem]:
    """List runs, delegations and batches, oldest first. With an id, list the parts of that one."""
    return HistoryIndex(os.environ).items(id)


def log(
    id: str | None = None,
    *,
    format: Literal["text", "html", "jsonl", "atif", "script"] = "text",
    full: bool = False,
) -> str:
    """Return what `agentrun log` prints for a run or a delegation, by default the latest."""
    return "".join(render(os.environ, id, format, Layout(full=full), follow=False))


def transcripts(id: str | None = None) -> list[Transcript]:
    """Return the steps of a run, or of each run of a delegation, by default the latest."""
    history = HistoryIndex(os.environ)
    return [history.store.load(run) for run in recorded_runs(history, *find_log(history, id))]
