"""Describes a run, a delegation or a batch in one common form."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentrun._base.times import seconds, stamp_of
from agentrun.delegation.cost import cost_of, known_total
from agentrun.delegation.receipt import NO_CHANGE
from agentrun.delegation.storage.records import Record
from agentrun.delegation.task import JsonRecord
from agentrun.gateway.metering.cost import price_reported
from agentrun.gateway.metering.prices import PriceList
from agentrun.history.attempts import DelegationState
from agentrun.history.batches import BatchNote
from agentrun.transcript.reader import RunSummary

Kind = Literal["run", "delegation", "batch"]


@dataclass(frozen=True, kw_only=True)
class HistoryItem(JsonRecord):
    """One line of `agentrun runs`. What is unknown, or does not apply, is None."""

    kind: Kind
    id: str
    #: `running`, `killed`, `unreadable`, or the status with which it ended.
    status: str
    failure: str | None = None
    started: str
    duration_ms: int | None = None
    cost_usd: float | None = None
    agents: tuple[str, ...] = ()
    #: The first line of the prompt or of the commit message, or the name of the task file.
    title: str
    #: A run's working directory, or a delegation's repository.
    folder: str | None = None
    #: What it is part of.
    batch: str | None = None
    task: str | None = None
    delegation: str | None = None
    #: For a batch: how many tasks it has, how many have passed, and the path of its report.
    tasks: int | None = None
    passed: int | None = None
    report: str | None = None

    def __post_init__(self) -> None:
        seconds(self.started)  # raises `ValueError` here, where one item can be marked unreadable

    @property
    def word(self) -> str:
        """The status as people read it."""
        if self.status == "host-fallback-authorized":
            return NO_CHANGE if self.failure == "no_change" else "unavailable"
        return self.status


def run_item(summary: RunSummary) -> HistoryItem:
    header, end, usage = summary.header, summary.end, summary.usage
    until = time.time() if summary.running else summary.modified
    return HistoryItem(
        kind="run",
        id=header.run_id,
        status=summary.status,
        failure=end.failure if end else None,
        started=header.time,
        duration_ms=end.duration_ms if end else _ms_between(header.time, until),
        cost_usd=(usage if end else price_reported(usage, header.model, PriceList())).cost_usd,
        agents=(header.runtime,),
        title=header.title,
        folder=header.cwd,
        batch=header.batch,
        task=header.task,
        delegation=header.delegation,
    )


def delegation_item(record: Record, state: DelegationState) -> HistoryItem:
    receipt, attempts = state.receipt, [each.attempt for each in state.attempts]
    terms = receipt or record.task()
    times = [each.started for each in attempts if each.started]
    started = min(times, default=None) or modified(record.folder / "task.json", record.folder)
    until = seconds(receipt.time) if receipt else time.time() if state.running else None
    failure = attempts[-1].failure if receipt and attempts else None
    # An attempt that has not ended may have spent what its CLI reports only at the end.
    costs = [cost_of(a.attempt) if a.ended else cost_of(a.attempt) or None for a in state.attempts]
    return HistoryItem(
        kind="delegation",
        id=record.id,
        status=receipt.status if receipt else "running" if state.running else "killed",
        failure="no_change" if receipt and receipt.word == NO_CHANGE else failure,
        started=started,
        duration_ms=_ms_between(started, until) if until else None,
        cost_usd=known_total(costs),
        agents=tuple(dict.fromkeys(each.profile for each in attempts)),
        title=terms.message.partition("\n")[0] if terms else "",
        folder=terms.repo if terms else None,
    )


def batch_item(
    id: str, note: BatchNote, running: bool, members: Sequence[HistoryItem] | None
) -> HistoryItem:
    """`members` are given if the batch has not ended: the note may then be out of date."""
    status, spent, passed, agents = "interrupted", note.spent, note.passed, note.agents
    if members is not None:
        status = "running" if running else "killed"
        spent = known_total(each.cost_usd for each in members)
        passed = note.kept + sum(each.status in ("pass", "unchanged") for each in members)
        agents = tuple(dict.fromkeys(name for each in members for name in each.agents))
    elif note.state == "ended":
        status = "pass" if passed == note.tasks else "failed"
    until = time.time() if status == "running" else seconds(note.written)
    return HistoryItem(
        kind="batch",
        id=id,
        status=status,
        started=note.started,
        duration_ms=None if status == "killed" else _ms_between(note.started, until),
        cost_usd=spent,
        agents=agents,
        title=note.name,
        tasks=note.tasks,
        passed=passed,
        report=note.report,
    )


def modified(*paths: Path) -> str:
    """When the first of these that exists was changed, in the form of an event's time."""
    return stamp_of(next((path.stat().st_mtime for path in paths if path.exists()), 0))


def _ms_between(started: str, until: float) -> int:
    return max(0, round((until - seconds(started)) * 1000))
