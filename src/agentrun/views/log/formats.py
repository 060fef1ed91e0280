"""Writes the log of a run or a delegation in any of its formats."""

from collections.abc import Iterator, Mapping

from agentrun.errors import Rejected
from agentrun.history.index import HistoryIndex
from agentrun.history.items import Kind
from agentrun.history.parts import AgentRun, parts_of
from agentrun.transcript.exports import export
from agentrun.views.log.blocks import Layout
from agentrun.views.log.text import TextLog

FORMATS = ("text", "html", "jsonl", "atif", "script")


def render(
    environ: Mapping[str, str], name: str | None, format: str, layout: Layout, *, follow: bool
) -> Iterator[str]:
    """Yield the log of what `name` identifies, or of the latest, in pieces."""
    if format not in FORMATS:
        raise Rejected(f"unknown format {format!r:.40}", fix=f"use one of {', '.join(FORMATS)}")
    if follow and format not in ("text", "jsonl"):
        raise Rejected(f"--follow cannot write {format}", fix="drop it, or use text or jsonl")
    history = HistoryIndex(environ)
    kind, id = find_log(history, name)
    if format == "text":
        lines = TextLog(history, layout, follow=follow).of(kind, id)
        yield from (f"{line}\n" for line in lines)
    elif format == "html":
        from agentrun.views.log.page import render_page

        yield from render_page(history, kind, id)
    elif follow:
        for run in recorded_runs(history, kind, id, follow=True):
            yield from (f"{entry.to_json()}\n" for entry in history.store.follow(run))
    else:
        if len(runs := list(recorded_runs(history, kind, id))) > 1 and format != "jsonl":
            cause = f"delegation {id} has {len(runs)} runs, and {format} describes one"
            raise Rejected(cause, fix=f"name one of {', '.join(runs)}")
        for run in runs:
            yield from export(history.store, run, format)


def find_log(history: HistoryIndex, name: str | None) -> tuple[Kind, str]:
    kind, id = history.latest() if name is None else history.find(name)
    if kind == "batch":
        cause = f"{id} is a batch, whose report is {history.item(kind, id).report}"
        raise Rejected(cause, fix=f"name one of its tasks, which `agentrun runs {id}` lists")
    return kind, id


def recorded_runs(
    history: HistoryIndex, kind: Kind, id: str, *, follow: bool = False
) -> Iterator[str]:
    """Raises `Rejected` if there is no transcript."""
    if kind == "run":
        yield id
        return
    found = False
    for part in parts_of(history.delegations[id], follow=follow):
        if isinstance(part, AgentRun) and history.store.has(part.id):
            found = True
            yield part.id
    if not found:
        raise Rejected(f"delegation {id} has no transcript", fix=f"see `agentrun log {id}`")
