"""The results of each attempt and of the whole delegation. Fields are never removed.

Every file that an attempt names is in its `folder`, so it can be moved with `moved_to`.
"""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Literal, Self

from agentrun._base.resources import Resource
from agentrun._base.usage import Counts, Totals
from agentrun._base.valueclass import valueclass
from agentrun.delegation.task import JsonRecord
from agentrun.events import Event, ReceiptStatus

#: Increase it when an older agentrun would misread a receipt.
FORMAT = 1

Verdict = Literal["pass", "unchanged", "failed", "unavailable", "interrupted"]
Status = Literal["pass", "unchanged", "failed", "host-fallback-authorized", "interrupted"]
Proof = Literal["proven", "unproven", "tests-changed", "weakened"]
#: What a check ran on: the transport commit, the base, the new code with the base's test files, or
#: the base's code with the new test files.
Tree = Literal["result", "base", "base-tests", "new-tests"]
EXIT_CODES: Mapping[Status, int] = {
    "pass": 0,
    "unchanged": 0,
    "failed": 1,
    "host-fallback-authorized": 5,
    "interrupted": 130,
}
#: An agent that changes nothing is stored as `unavailable`, which would mislead a reader.
NO_CHANGE = "no change"
#: After these failures, the patch is not the agent's whole work, or no check could excuse it.
_FINAL = ("secret", "transport", "canonical", "model_mismatch")
_FILES = ("folder", "events", "patch", "bundle", "workspace")
_COMMANDS = ("setup", "checks", "earlier_checks", "proof_checks")


@valueclass(frozen=True, kw_only=True)
class Check(JsonRecord):
    """One run of a check or of a setup command."""

    command: str
    exit_code: int
    log: str
    timed_out: bool = False
    started: str = ""
    duration_ms: int = 0
    #: How many repairs came before it.
    round: int = 0
    tree: Tree = "result"
    #: If so, `command` is only a label. The command itself is the first line of the log.
    hidden: bool = False
    #: The resource whose limit ended it.
    resource_limit: Resource | None = None
    #: Whether its checkout got setup's result from a snapshot. Such a setup command did not run.
    setup_reused: bool = False

    @property
    def name(self) -> str:
        """What a sentence calls it. That may reach an agent, so hidden checks are all alike."""
        return "a hidden check" if self.hidden else f"`{self.command}`"

    @property
    def stopped(self) -> bool:
        """Whether a limit ended it, so that its exit code means nothing."""
        return self.timed_out or self.resource_limit is not None

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.stopped

    @property
    def ending(self) -> str:
        if self.resource_limit:
            return f"exceeded --max-{self.resource_limit}"
        return "timed out" if self.timed_out else f"exited {self.exit_code}"


@valueclass(frozen=True, kw_only=True)
class TestLists(JsonRecord):
    """How the tests in the `--junit` reports differ between the base and the result."""

    fixed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()


@valueclass(frozen=True, kw_only=True)
class Credit(JsonRecord):
    """An agent whose work is part of a change."""

    profile: str
    model: str | None = None
    model_receipt_status: ReceiptStatus = "not-observable"
    run_ids: tuple[str, ...] = ()


@valueclass(frozen=True, kw_only=True)
class Attempt(JsonRecord):
    profile: str
    verdict: Verdict
    reason: str
    #: The run's failure kind, or one from attempt/verdict.py.
    failure: str | None = None
    #: The resource whose limit ended the agent, or the command that failed the attempt.
    resource_limit: Resource | None = None
    changed_paths: tuple[str, ...] = ()
    #: The last round's checks, including a setup command that failed on the fresh checkout.
    checks: tuple[Check, ...] = ()
    repairs: int = 0
    earlier_checks: tuple[Check, ...] = ()
    setup: tuple[Check, ...] = ()
    #: None unless the checks passed on a change, and a proof was wanted.
    proof: Proof | None = None
    proof_reason: str = ""
    #: The changed test files.
    proof_files: tuple[str, ...] = ()
    proof_checks: tuple[Check, ...] = ()
    tests: TestLists | None = None
    #: The checks that failed, and then passed on the same files.
    flaky: tuple[str, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    diffstat: str = ""
    runtime: str | None = None
    model: str | None = None
    model_receipt_status: ReceiptStatus = "not-observable"
    usage: Totals = field(default_factory=Totals)
    retry_after_s: float | None = None
    #: The agent's runs, in order, and what they used of `--max-turns` and `--timeout`.
    run_ids: tuple[str, ...] = ()
    turns: int = 0
    agent_duration_ms: int = 0
    #: The number of the earlier attempt whose work it began with.
    started_from: int | None = None
    #: Those whose work it began with, in order. For a follow-up, that includes earlier delegations.
    earlier_credits: tuple[Credit, ...] = ()
    #: Whether a quota, an outage or a limit ended it with work that another attempt can finish.
    unfinished: bool = False
    #: The transport commit's message without its trailers, and those of the agents' own commits.
    message: str = ""
    agent_messages: tuple[str, ...] = ()
    #: The start of the agent's last answer.
    result: str | None = None
    transport_commit: str | None = None
    canonical_unchanged: bool = True
    #: Whether the remaining candidates must be skipped.
    stops_chain: bool = False
    warnings: tuple[str, ...] = ()
    started: str = ""
    duration_ms: int = 0
    folder: str = ""
    events: str | None = None
    patch: str | None = None
    #: A git bundle of the transport commit, whose prerequisite is the base.
    bundle: str | None = None
    workspace: str | None = None

    @property
    def commands(self) -> list[Check]:
        return [check for name in _COMMANDS for check in getattr(self, name)]

    @property
    def shown_checks(self) -> tuple[Check, ...]:
        """The setup commands that failed on the base, or else the last round of checks."""
        return tuple(check for check in self.setup if not check.passed) or self.checks

    @property
    def obstacle_to_reuse(self) -> str | None:
        """Why its saved change cannot become part of a pass."""
        if self.failure in _FINAL:
            return self.reason
        if self.model_receipt_status == "mismatch":
            return "another model answered than was asked for"
        if self.workspace and self.verdict != "pass":
            return (
                f"its patch lacks some of its work; commit the files of {self.workspace} yourself"
            )
        return None

    @property
    def credits(self) -> tuple[Credit, ...]:
        own = {name: getattr(self, name) for name in Credit.__annotations__}
        return (*self.earlier_credits, Credit(**own))

    @property
    def word(self) -> str:
        """The verdict as people read it."""
        return (
            NO_CHANGE
            if (self.verdict, self.failure) == ("unavailable", "no_change")
            else self.verdict
        )

    def moved_to(self, folder: str) -> Self:
        def moved(path: str) -> str:
            return folder + path.removeprefix(self.folder)

        files: dict[str, Any] = {n: moved(path) for n in _FILES if (path := getattr(self, n))}
        for name in _COMMANDS:
            files[name] = tuple(replace(each, log=moved(each.log)) for each in getattr(self, name))
        return replace(self, **files)


@valueclass(frozen=True, kw_only=True)
class Receipt(JsonRecord, Event):
    type = "receipt"
    format: int = FORMAT
    id: str
    status: Status
    reason: str
    repo: str
    base: str
    message: str
    scope: tuple[str, ...]
    transport_commit: str | None
    changed_paths: tuple[str, ...]
    left_out: tuple[str, ...]
    transport_created: bool
    exact_restore: bool
    workspace: str | None
    canonical_unchanged: bool
    model_receipt_status: ReceiptStatus
    usage: Totals
    warnings: tuple[str, ...]
    #: These four are the deciding attempt's.
    proof: Proof | None = None
    proof_reason: str = ""
    proof_files: tuple[str, ...] = ()
    tests: TestLists | None = None
    #: For `agentrun verify`: the commit, or the delegation's id.
    verifies: str | None = None
    #: If `base` is a snapshot of uncommitted files: the user's commit under it, and those paths.
    committed_base: str | None = None
    uncommitted: tuple[str, ...] = ()
    #: For a follow-up: the delegation that it continues, and the one that began the chain.
    continues: str | None = None
    first_id: str | None = None
    #: The agents whose work is in the transport commit, in order.
    credits: tuple[Credit, ...] = ()
    attempts: tuple[Attempt, ...]

    @property
    def word(self) -> str:
        """The status as people read it."""
        idle = any(attempt.word == NO_CHANGE for attempt in self.attempts)
        return NO_CHANGE if idle and self.status == "host-fallback-authorized" else self.status

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    @property
    def passed(self) -> Attempt | None:
        return next((each for each in self.attempts if each.verdict == "pass"), None)

    @property
    def shown_attempt(self) -> Attempt | None:
        """The attempt that passed, or else the last one that has a change or ran a command."""
        worked = (a for a in reversed(self.attempts) if a.diffstat or a.checks or a.setup)
        return self.passed or next(worked, None)

    def to_dict(self) -> dict[str, Any]:
        return Event.to_dict(self)

    def with_attempts(self, attempts: tuple[Attempt, ...]) -> Self:
        """A copy with updated attempts, for when their files were moved or removed."""
        changed = replace(self, attempts=attempts)
        return replace(changed, workspace=changed.passed.workspace if changed.passed else None)


def summed(usages: list[Totals]) -> Totals:
    shares = Totals.of(share for usage in usages for share in usage.by_model.items())
    return Totals(**vars(sum(usages, Counts())), by_model=shares.by_model)
