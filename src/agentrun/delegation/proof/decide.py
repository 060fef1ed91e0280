"""Decides the proof of a change whose checks have passed. It does no I/O.

It asks for a run only when the answer depends on it. A run that shows nothing, such as one whose
setup fails, never leads to `proven`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from agentrun.delegation.proof.junit import TestResult, compare
from agentrun.delegation.receipt import Check, Proof, Tree

#: The shell could not start the command, or HUP, INT, KILL or TERM ended it.
_NO_RESULT = (126, 127, 129, 130, 137, 143)
_PLACES: Mapping[Tree, str] = {
    "result": "on the result",
    "base": "on the base",
    "base-tests": "with the base's test files",
    "new-tests": "without the new code",
}


@dataclass(frozen=True, kw_only=True)
class CheckRun:
    """The checks on one tree."""

    #: If setup failed, only the command that failed.
    checks: tuple[Check, ...] = ()
    setup_failed: bool = False
    #: The checks whose output shows that their program is missing, whatever their exit code.
    not_started: Collection[str] = ()
    #: Why the checks could not be run at all.
    error: str = ""
    #: Each test's outcome in the `--junit` reports. None if one is missing or unreadable.
    report: Mapping[str, TestResult] | None = None
    report_error: str = ""
    #: A digest of each tracked test file that setup changed.
    rewritten: Mapping[str, str] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return not self.error and all(check.passed for check in self.checks)

    @property
    def failure(self) -> Check | None:
        """The first check that ran to its end, and failed."""
        started = (check for check in self.checks if check.command not in self.not_started)
        return None if self.setup_failed else next(filter(is_failure, started), None)

    @property
    def stopped(self) -> bool:
        return not self.setup_failed and any(check.stopped for check in self.checks)


def is_failure(check: Check) -> bool:
    return not check.passed and not check.stopped and check.exit_code not in _NO_RESULT


class Runs(Protocol):
    def on(self, tree: Tree) -> CheckRun:
        """Run the checks on that tree, unless that was done before."""

    def known(self, tree: Tree) -> bool:
        """Whether `on` would start nothing."""


class Finding(NamedTuple):
    proof: Proof
    reason: str
    #: The tests concerned, by their names in the report.
    tests: Sequence[str] = ()


def decide(runs: Runs, *, junit: bool) -> Finding:
    finding = _from_exit_codes(runs)
    if junit and finding.proof != "weakened":
        if evaded := _evaded(runs):
            return Finding("weakened", "failing tests were dropped or skipped", evaded)
        if finding.proof == "proven" and (doubt := _doubt_in_reports(runs)):
            return doubt
    if finding.proof == "proven" and (paths := _rewritten(runs)):
        return Finding("unproven", "with the new code, setup changes test files", paths)
    return finding


def _from_exit_codes(runs: Runs) -> Finding:
    old_tests = runs.on("base-tests")
    if old_tests.error or old_tests.setup_failed:
        return _doubt(old_tests, "base-tests")
    if not old_tests.passed:
        return _with_new_tests_only(old_tests, runs.on("new-tests"))
    # A new test is the likelier to fail, but the base's result may be there already.
    trees: list[Tree] = ["base", "new-tests"] if runs.known("base") else ["new-tests", "base"]
    for tree in trees:
        if check := runs.on(tree).failure:
            reason = f"the base's test files pass, and {check.name} fails without the new code"
            return Finding("proven", reason)
    if doubtful := [tree for tree in trees if not runs.on(tree).passed]:
        return _doubt(runs.on(doubtful[0]), doubtful[0])
    return Finding("unproven", "the checks pass with or without the new code")


def _with_new_tests_only(old_tests: CheckRun, no_code: CheckRun) -> Finding:
    """The finding when the checks pass only with the changes to test files."""
    if not no_code.passed:
        ending = "fail" if no_code.failure else "could not be run"
        reason = f"the checks need the changes to test files, and {ending} without the new code"
        return Finding("tests-changed", reason)
    if not (old_tests.failure or old_tests.stopped):  # the change added the check itself
        return _doubt(old_tests, "base-tests")
    reason = "the base's test files fail on the new code, and the changed ones pass without it"
    return Finding("weakened", reason)


def _doubt(run: CheckRun, tree: Tree) -> Finding:
    if run.error:
        return Finding("unproven", f"the checks could not be run {_PLACES[tree]}: {run.error}")
    check = next(check for check in run.checks if not check.passed)
    what = f"the setup {check.name}" if run.setup_failed else check.name
    # This goes into a repair, and the agent's code chooses how a hidden check ends.
    ending = "" if check.hidden else f" (it {check.ending})"
    return Finding("unproven", f"{what} gave no result {_PLACES[tree]}{ending}")


def _evaded(runs: Runs) -> list[str]:
    """The tests that fail, or that failed on the base, and that no longer run."""
    before, old_tests, after = (runs.on(tree).report for tree in ("base", "base-tests", "result"))
    evaded: set[str] = set()
    # If the base's tests fail, their report may lack some that could not be loaded.
    for later in (after, old_tests if runs.on("base-tests").passed else None):
        if before is not None and later is not None:
            evaded.update(compare(before, later).evaded)
    if old_tests and after:
        evaded.update(name for name in compare(old_tests, after).evaded if name in after)
    # One that the new code fixes may be renamed or removed.
    return sorted(name for name in evaded if (old_tests or {}).get(name) != "passed")


def _doubt_in_reports(runs: Runs) -> Finding | None:
    """A base without a report is no doubt: its code may not have compiled."""
    trees: tuple[Tree, ...] = ("result", "base-tests")
    for tree in trees:
        if runs.on(tree).report is None:
            return Finding("unproven", f"there is no readable --junit report {_PLACES[tree]}")
    before, after = runs.on("base").report or {}, runs.on("result").report or {}
    if before and not after:
        return Finding("unproven", "the --junit report lists no test any more")
    failing = sorted(name for name in after if after[name] == "failed")
    if failing and not any(after[name] == "passed" != before.get(name) for name in after):
        return Finding("unproven", "the checks pass, but their report has failed tests", failing)
    return None


def _rewritten(runs: Runs) -> list[str]:
    """The test files that setup changes only with the new code, as an install script could."""
    if not (changed := runs.on("base-tests").rewritten):
        return []
    usual = runs.on("base").rewritten
    return sorted(path for path in changed if changed[path] != usual.get(path))
