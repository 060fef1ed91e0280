"""The parts of a delegation's log, in the order in which they happened."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from agentrun.delegation.receipt import Attempt, Check
from agentrun.delegation.storage.records import Record
from agentrun.history.attempts import AttemptState, read_delegation

_POLL_S = 0.2


@dataclass(frozen=True)
class AttemptStart:
    number: int | None
    profile: str
    #: The number of the attempt whose work it began with. It is known only at the end.
    started_from: int | None

    @property
    def name(self) -> str:
        return f"attempt {self.number}" if self.number else "earlier attempt"


@dataclass(frozen=True)
class AgentRun:
    id: str
    #: The number of the repair, or 0 for the first run of an attempt.
    repair: int


@dataclass(frozen=True)
class CheckEnd:
    #: `setup` or `check`.
    kind: str
    check: Check


@dataclass(frozen=True)
class AttemptEnd:
    attempt: Attempt


Part = AttemptStart | AgentRun | CheckEnd | AttemptEnd


def parts_of(record: Record, *, follow: bool = False) -> Iterator[Part]:
    """With `follow`, wait for more until it ends. An attempt's checks are known only at its end."""
    given: set[tuple[str, object]] = set()
    while True:
        state = read_delegation(record)
        for each in state.attempts:
            for name, part in _named_parts(each):
                if (key := (each.attempt.folder or str(each.number), name)) not in given:
                    given.add(key)
                    yield part
        if not (follow and state.running):
            return
        time.sleep(_POLL_S)


def _named_parts(state: AttemptState) -> Iterator[tuple[object, Part]]:
    """Each part has a name that stays the same while the attempt goes on."""
    attempt = state.attempt
    yield "start", AttemptStart(state.number, attempt.profile, attempt.started_from)
    yield from ((check.log, CheckEnd("setup", check)) for check in attempt.setup)
    checks = (*attempt.earlier_checks, *attempt.checks)
    for round in sorted({*range(len(attempt.run_ids)), *(each.round for each in checks)}):
        yield from ((id, AgentRun(id, round)) for id in attempt.run_ids[round : round + 1])
        yield from ((each.log, CheckEnd("check", each)) for each in checks if each.round == round)
    if state.ended:
        yield "end", AttemptEnd(attempt)
