"""Reads a delegation as it is now: it may have ended, be running, or have been killed."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.storage.records import Record, killed_attempt, read_attempt, read_start


class AttemptState(NamedTuple):
    #: As `agentrun show` counts. None for one from before an interruption, which no receipt lists.
    number: int | None
    attempt: Attempt
    #: If not, it has only its agent, its folder and its runs.
    ended: bool


class DelegationState(NamedTuple):
    receipt: Receipt | None
    running: bool
    attempts: list[AttemptState]


def read_delegation(record: Record) -> DelegationState:
    """Raises `Rejected` if its receipt cannot be read."""
    with record.at_rest() as idle:
        pass  # the lock comes first: a receipt is saved before that is released
    receipt, folders = record.receipt(), []
    with suppress(OSError):
        folders = record.attempt_folders()
    listed = receipt.attempts if receipt else ()
    known = {attempt.folder for attempt in listed}
    unlisted = filter(None, (_unlisted(folder) for folder in folders if str(folder) not in known))
    attempts = [AttemptState(None if receipt else n, *pair) for n, pair in enumerate(unlisted, 1)]
    attempts += [AttemptState(n, each, True) for n, each in enumerate(listed, 1)]
    attempts = [each._replace(attempt=_with_runs(each.attempt)) for each in attempts]
    return DelegationState(receipt, not idle and not receipt, attempts)


def _unlisted(folder: Path) -> tuple[Attempt, bool] | None:
    if attempt := read_attempt(folder):
        return attempt, True
    return (killed_attempt(folder), False) if read_start(folder) else None


def _with_runs(attempt: Attempt) -> Attempt:
    """An attempt that has not ended normally names its runs only in its events."""
    if attempt.run_ids or attempt.verdict != "interrupted" or not attempt.events:
        return attempt
    ids = []
    with suppress(OSError), open(attempt.events, "rb") as lines:
        for line in lines:
            if b'"type":"start"' in line[:40]:
                with suppress(ValueError, KeyError):  # it may be cut, or of an older release
                    ids.append(json.loads(line)["run_id"])
    return replace(attempt, run_ids=tuple(ids))
