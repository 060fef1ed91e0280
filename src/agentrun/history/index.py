"""Lists the history, and finds one item of it by its id."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from agentrun.delegation.storage.records import Record, records
from agentrun.errors import Rejected, nearest
from agentrun.history.attempts import read_delegation
from agentrun.history.batches import BatchNote, BatchRecord, batch_records
from agentrun.history.items import (
    HistoryItem,
    Kind,
    batch_item,
    delegation_item,
    modified,
    run_item,
)
from agentrun.history.waiting import current_wait
from agentrun.transcript.store import Store


class HistoryIndex:
    """The ids are read once, so a later look needs a new `HistoryIndex`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.store = Store(environ)
        self._environ = environ

    @cached_property
    def delegations(self) -> dict[str, Record]:
        return {record.id: record for record in records(self._environ)}

    @cached_property
    def _batches(self) -> dict[str, BatchRecord]:
        return {record.id: record for record in batch_records(self._environ)}

    @cached_property
    def _notes(self) -> dict[str, BatchNote]:
        notes = {}
        for id, record in self._batches.items():
            with suppress(Rejected):  # its item says why
                notes[id] = record.note()
        return notes

    @cached_property
    def _batch_of(self) -> dict[str, str]:
        return {each: id for id, note in self._notes.items() for each in note.delegations}

    def items(self, within: str | None = None) -> list[HistoryItem]:
        """The parts of a batch or a delegation, or else all that is no part. Oldest first."""
        kind, id = self.find(within) if within is not None else (None, "")
        if kind == "run":
            return [self.item(kind, id)]
        if kind == "batch":
            return _by_time(self._members(self._batches[id].note()))
        runs = (self.item("run", each) for each in self.store.ids())
        if kind == "delegation":
            return _by_time(run for run in runs if run.delegation == id)
        found = [run for run in runs if run.delegation not in self.delegations]
        found += (self.item("delegation", id) for id in self.delegations.keys() - self._batch_of)
        return _by_time([*found, *(self.item("batch", id) for id in self._batches)])

    def item(self, kind: Kind, id: str) -> HistoryItem:
        try:
            return self._read(kind, id)
        except (Rejected, ValueError, OverflowError) as error:  # such as a time that is none
            if kind == "run":
                path = self.store.path(id)
            else:
                path = self._batches[id].file if kind == "batch" else self.delegations[id].folder
            started = modified(path)
            return HistoryItem(
                kind=kind, id=id, status="unreadable", started=started, title=str(error)
            )

    def find(self, name: str) -> tuple[Kind, str]:
        """`name` is an id, the start of one, or a delegation's default branch."""
        prefix = name.strip().removeprefix("agentrun/").lower()
        known: list[tuple[Kind, str]] = [("run", id) for id in self.store.ids()]
        known += (("delegation", id) for id in self.delegations)
        known += (("batch", id) for id in self._batches)
        found = [pair for pair in known if pair[1] == prefix]
        found = found or [pair for pair in known if prefix and pair[1].startswith(prefix)]
        if len(found) > 1:
            raise Rejected(f"{len(found)} ids start with {prefix}", fix="give more of the id")
        if not found:
            hint = nearest(prefix, [id for _, id in known])
            cause = f"there is no run, delegation or batch {prefix!r:.80}{hint}"
            raise Rejected(cause, fix="`agentrun runs` lists those that are kept")
        return found[0]

    def latest(self) -> tuple[Kind, str]:
        """The run or delegation that started last. A delegation stands for its runs."""
        found: list[tuple[str, Kind, str]] = [
            (modified(record.folder / "task.json", record.folder), "delegation", id)
            for id, record in self.delegations.items()
        ]
        for header in (summary.header for summary in self.store.summaries()):
            if header.delegation and header.delegation in self.delegations:
                found.append((header.time, "delegation", header.delegation))
            else:
                found.append((header.time, "run", header.run_id))
        if not found:
            raise Rejected("no run is recorded yet", fix="run an agent, without --no-history")
        return max(found)[1:]

    def _read(self, kind: Kind, id: str) -> HistoryItem:
        if kind == "run":
            return run_item(self.store.summary(id))
        if kind == "delegation":
            state = read_delegation(record := self.delegations[id])
            item, batch = delegation_item(record, state), self._batch_of.get(id)
            if batch and state.receipt and current_wait(record, state.receipt, self._environ):
                item = replace(item, status="waiting")
            return replace(item, batch=batch, task=batch and self._notes[batch].delegations[id])
        running, note = self._batches[id].running, self._batches[id].note()
        members = self._members(note) if note.state == "running" else None
        return batch_item(id, note, running, members)

    def _members(self, note: BatchNote) -> list[HistoryItem]:
        return [self.item("delegation", id) for id in note.delegations if id in self.delegations]


def _by_time(items: Iterable[HistoryItem]) -> list[HistoryItem]:
    return sorted(items, key=lambda item: (item.started, item.id))
