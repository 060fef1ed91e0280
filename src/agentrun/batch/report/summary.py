"""Summarises a batch: counts, causes of failure, statistics by agent, and a timeline."""

import heapq
import math
import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from agentrun._base.times import seconds
from agentrun.batch.result import GOOD, PENDING, SKIPPED, Result, item_name
from agentrun.delegation.receipt import NO_CHANGE
from agentrun.history.batches import BatchNote

#: Each status as people read it, the most urgent first.
WORDS = {
    "failed": "failed",
    NO_CHANGE: NO_CHANGE,
    "host-fallback-authorized": "unavailable",
    "interrupted": "interrupted",
    SKIPPED: "skipped",
    PENDING: "pending",
    "pass": "pass",
    "unchanged": "unchanged",
}
_CAUSES = {
    "check": "A check failed",
    "proof": "The checks passed, but did not prove the change",
    "scope": "Changed files out of scope",
    "setup": "Setup failed on the base",
    "secret": "The change contained a secret",
    "timeout": "Ran out of time",
    "limit": "Reached a limit",
    "memory": "Exceeded --max-memory",
    "processes": "Exceeded --max-processes",
    "quota": "Out of quota",
    "auth": "No working key or login",
    "network": "The model was unreachable",
    "incompatible": "The CLI is missing or incompatible",
    "no_change": "The agent changed nothing",
    "model_mismatch": "Another model answered",
    "canonical": "Your checkout changed",
    "worker": "No worker finished it",
    "failed": "Could not start",
    "interrupted": "Interrupted",
    SKIPPED: "Skipped because the budget was spent",
}
DOUBTS = {
    "weakened": "Passes only because tests were changed",
    "tests-changed": "Needs its changes to test files",
    "unproven": "No check was shown to fail without it",
}


class Heading(NamedTuple):
    name: str
    id: str
    started: str
    written: str
    #: `running`, `stopped` or `ended`.
    state: str
    spent: float
    budget: float | None = None


class TaskRow(NamedTuple):
    """A result without its text. `number` is its place in the file."""

    number: int
    task: str
    agent: str | None
    try_number: int | None
    word: str
    cost: float | None
    duration_ms: int

    @property
    def name(self) -> str:
        return item_name(self.task, self.agent, self.try_number)


class Span(NamedTuple):
    start: float
    end: float
    number: int
    agent: str
    #: Its verdict, or `fallback` if a later agent passed.
    outcome: str


@dataclass
class AgentSummary:
    name: str
    verdicts: Counter[str] = field(default_factory=Counter)
    unavailable_causes: Counter[str] = field(default_factory=Counter)
    durations_ms: list[int] = field(default_factory=list)
    tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0
    #: With `--tries`: for each task, whether each of its judged tries passed.
    tries: dict[str, list[bool]] = field(default_factory=dict)

    def pass_at(self, k: int) -> float | None:
        """The chance that one of k tries passes: the mean over the tasks that have k verdicts."""
        chances = [
            1 - math.comb(passes.count(False), k) / math.comb(len(passes), k)
            for passes in self.tries.values()
            if len(passes) >= k
        ]
        return statistics.fmean(chances) if chances else None

    @property
    def cost_per_pass(self) -> float | None:
        return self.cost / self.passed if self.passed and not self.unpriced else None

    @property
    def passed(self) -> int:
        return sum(self.verdicts[verdict] for verdict in GOOD)

    @property
    def judged(self) -> int:
        """The attempts that passed or failed. Unavailable and interrupted ones do not count."""
        return self.passed + self.verdicts["failed"]

    @property
    def median_ms(self) -> float | None:
        return statistics.median(self.durations_ms) if self.durations_ms else None


class Summary:
    def __init__(self, heading: Heading) -> None:
        self.heading = heading
        self.rows: list[TaskRow] = []
        self.words = Counter[str]()
        self.agents: dict[str, AgentSummary] = {}
        self.causes: dict[str, list[TaskRow]] = {}
        #: The tasks that passed, by their proof.
        self.proofs: dict[str, list[TaskRow]] = {}
        self.spans: list[Span] = []
        self.repos: set[str] = set()
        #: How many tasks passed through a fallback agent, and how many after a repair.
        self.by_fallback = self.by_repair = 0
        #: How many results `--retry-failed` took over.
        self.kept = 0
        #: The names of the other tasks, by their delegations' ids.
        self.delegations: dict[str, str] = {}
        self.tries = 1

    @property
    def ks(self) -> list[int]:
        """The values of k for pass@k. A retry drops failed tries, which would inflate it."""
        if self.tries == 1 or self.kept:
            return []
        return [*(k for k in (1, 5, 10, 100) if k < self.tries), self.tries]

    @property
    def good(self) -> int:
        return sum(self.words[word] for word in GOOD)

    @property
    def unpriced(self) -> int:
        return sum(agent.unpriced for agent in self.agents.values())

    @property
    def doubted(self) -> dict[str, list[TaskRow]]:
        """The passes that are not proven, the least trustworthy first."""
        return {proof: self.proofs[proof] for proof in DOUBTS if proof in self.proofs}

    def add(self, result: Result) -> None:
        word, attempts = word_of(result), result.receipt.attempts
        number = len(self.rows)
        names = (result.task, result.agent, result.try_number)
        row = TaskRow(number, *names, word, result.cost_usd, result.duration_ms)
        self.kept += result.kept
        if not result.kept:
            self.delegations[result.receipt.id] = row.name
        self.tries = max(self.tries, result.try_number or 1)
        self.rows.append(row)
        self.words[word] += 1
        self.repos.add(result.origin)
        if result.status in GOOD:
            if result.receipt.proof:
                self.proofs.setdefault(result.receipt.proof, []).append(row)
            self.by_fallback += len(attempts) > 1
            self.by_repair += attempts[-1].repairs > 0
        elif result.status != PENDING:
            self.causes.setdefault(cause_of(result), []).append(row)
        for attempt, cost in zip(attempts, result.attempt_costs_usd, strict=True):
            if attempt.failure == "worker":  # not the agent's fault
                continue
            agent = self.agents.setdefault(attempt.profile, AgentSummary(attempt.profile))
            judged = attempt.verdict in (*GOOD, "failed")
            if attempt.failure != "setup":
                # No change is `unavailable` for the fallback, but a failure for the pass rate.
                missed = attempt.failure == "no_change"
                agent.verdicts["failed" if missed else attempt.verdict] += 1
                agent.durations_ms += [attempt.duration_ms] if judged or missed else []
                if result.try_number and (judged or missed):
                    agent.tries.setdefault(result.task, []).append(attempt.verdict in GOOD)
                if attempt.verdict == "unavailable" and not missed:
                    agent.unavailable_causes[attempt.failure or "unknown"] += 1
            agent.tokens += attempt.usage.tokens
            agent.cost += cost or 0
            agent.unpriced += cost is None
            if attempt.started and (judged or attempt.events) and not result.kept:
                start = seconds(attempt.started)
                end = start + attempt.duration_ms / 1000
                replaced = result.status in GOOD and attempt.verdict not in GOOD
                outcome = "fallback" if replaced else attempt.word
                self.spans.append(Span(start, end, number, agent.name, outcome))

    def note(self, report: str) -> BatchNote:
        """What `agentrun runs` lists."""
        heading = self.heading
        return BatchNote(
            name=heading.name,
            started=heading.started,
            written=heading.written,
            state=heading.state,
            spent=heading.spent if heading.spent or not self.unpriced else None,
            tasks=len(self.rows),
            passed=self.good,
            kept=self.kept,
            agents=tuple(self.agents),
            report=report,
            delegations=self.delegations,
        )

    def lanes(self) -> list[list[Span]]:
        """Arrange the spans in as few rows as possible, without overlap."""
        lanes: list[list[Span]] = []
        free: list[tuple[float, int]] = []
        for span in sorted(self.spans):
            if free and free[0][0] <= span.start + 0.002:  # times are rounded to the millisecond
                _, lane = heapq.heappop(free)
            else:
                lane = len(lanes)
                lanes.append([])
            lanes[lane].append(span)
            heapq.heappush(free, (span.end, lane))
        return lanes


def word_of(result: Result) -> str:
    idle = result.receipt.word == NO_CHANGE
    return NO_CHANGE if idle else WORDS[result.status]


def cause_of(result: Result) -> str:
    attempts = reversed(result.receipt.attempts)
    wanted = word_of(result)
    kinds = (each.resource_limit or each.failure for each in attempts if each.word == wanted)
    kind = next(kinds, None) or wanted
    return _CAUSES.get(kind, f"The run failed ({kind})")


def reason_of(result: Result) -> str:
    """The receipt's reason or, if no agent was available, each attempt's reason."""
    if result.status != "host-fallback-authorized":
        return result.receipt.reason
    return "; ".join(f"{each.profile}: {each.reason}" for each in result.receipt.attempts)
