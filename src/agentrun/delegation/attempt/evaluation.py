"""Judges the commits of an attempt by its checks and their proof."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from agentrun.delegation.attempt.verdict import INTERRUPTED, Judgement, judge_checks
from agentrun.delegation.phrases import first_of, named
from agentrun.delegation.proof.checker import Checker
from agentrun.delegation.proof.decide import CheckRun, Finding, decide
from agentrun.delegation.proof.junit import compare
from agentrun.delegation.proof.runs import ProofRuns
from agentrun.delegation.receipt import Check, TestLists
from agentrun.delegation.workspace.commands import log_tail
from agentrun.delegation.workspace.folder import AttemptFolder

_MAX_NAMES = 1000
# As dash, bash and zsh word it.
_NOT_FOUND = re.compile(r"command not found: (\S+)$|(\S+): (?:command )?not found$", re.MULTILINE)


class Evaluation:
    def __init__(self, folder: AttemptFolder, warn: Callable[[str], object]) -> None:
        self._folder, self._task, self._warn = folder, folder.task, warn
        self._checker = Checker(folder)
        self._checks: list[Check] = []
        #: The commands that have failed on each git tree.
        self.failed: dict[str | None, set[str]] = {}
        #: The attempt's fields about the proof of the last commit.
        self.proof: dict[str, Any] = {}
        #: Whether a check cannot pass, whatever an agent does.
        self.hopeless = False

    @property
    def last_checks(self) -> list[Check]:
        return [check for check in self._checks if check.round == self._checks[-1].round]

    def fields(self) -> dict[str, Any]:
        last = self.last_checks
        earlier = tuple(check for check in self._checks if check not in last)
        return {"checks": tuple(last), "earlier_checks": earlier, **self.proof}

    def judge(self, commit: str, tree: str | None, paths: Sequence[str], round: int) -> Judgement:
        """`tree` is the commit's, and `paths` are those that differ from the base."""
        task, context, result = self._task, self._folder.context, CheckRun()
        if task.check or task.hidden_check:
            self._warn_of_closed_sandbox()
            result = self._checker.run(commit, round, "result", "visible")
        self._checks += result.checks
        if context.stopping:
            return INTERRUPTED
        judgement = judge_checks(paths, result.checks)
        runs = ProofRuns(self._folder, self._checker, commit, round, result)
        flaky = self._find_flaky(tree, result.checks)
        if judgement.failure:
            judgement = self._with_missing_program(judgement, result, runs)
        elif judgement.verdict == "pass" and not task.no_proof:
            finding = self._prove(runs, result, flaky)
            if task.require_proof and finding.proof != "proven":
                reason = f"the checks passed, but the proof is {finding.proof}"
                judgement = Judgement("failed", reason, "proof")
        for warning in self._folder.warnings:
            self._warn(warning)
        if context.stopping:
            self.proof = {}
            return INTERRUPTED
        return judgement

    def _prove(self, runs: ProofRuns, result: CheckRun, flaky: bool) -> Finding:
        finding = Finding("unproven", "there is no check")
        if result.checks:
            finding = decide(runs, junit=bool(self._task.junit))
            self.proof["proof_files"] = _listed(runs.trees.split.tests)
        if flaky and finding.proof == "proven":
            finding = Finding("unproven", "a check is flaky, so its failure shows nothing")
        if result.report_error:
            self._warn(result.report_error)
        elif result.report is not None:
            self._compare_reports(runs.on("base"), result)
        extra = (run for tree, run in runs.done.items() if tree != "result")
        self.proof |= {
            "proof": finding.proof,
            "proof_reason": ": ".join(filter(None, (finding.reason, named(finding.tests)))),
            "proof_checks": tuple(check for run in extra for check in run.checks),
        }
        return finding

    def _compare_reports(self, base: CheckRun, result: CheckRun) -> None:
        if base.report is None or result.report is None:
            self._warn("the base gave no --junit report, so no tests are compared")
            return
        changes = compare(base.report, result.report)
        lists = {name: _listed(getattr(changes, name)) for name in vars(TestLists())}
        self.proof["tests"] = TestLists(**lists)

    def _find_flaky(self, tree: str | None, checks: Sequence[Check]) -> bool:
        """Report the checks that pass on files on which they failed before."""
        failed = self.failed.setdefault(tree, set())
        failing = {check.command for check in checks if not check.passed}
        flaky = [check for check in checks if check.command in failed - failing]
        failed |= failing
        for check in flaky:
            self._warn(f"{check.name} is flaky: it failed, and then passed on the same files")
        self.proof["flaky"] = tuple(check.command for check in flaky)
        return bool(flaky)

    def _with_missing_program(
        self, judgement: Judgement, result: CheckRun, runs: ProofRuns
    ) -> Judgement:
        """Detect a check whose program is missing on the base too, as after a typing mistake."""
        for check in () if result.setup_failed else result.checks:
            if program := _missing_program(check):
                base = runs.run("base", "all")
                if any(_missing_program(each) == program for each in base.checks):
                    self.hopeless = True
                    what = "its program" if check.hidden else program
                    fix = f"`agentrun verify {self._task.id}` can try another check"
                    cause = f"{check.name} cannot run, on the base either: {what} was not found"
                    return judgement._replace(reason=f"{cause}; {fix}")
        return judgement

    def _warn_of_closed_sandbox(self) -> None:
        options = self._folder.options
        opened = options.allow_write or options.allow_host or options.secret
        if self._task.hidden_check and (opened or options.network == "full"):
            self._warn("hidden checks have no network, and can write only to their checkout")


def _missing_program(check: Check) -> str | None:
    """The program that the shell did not find. The task may be to create one in the checkout."""
    if check.exit_code != 127 or not (found := _NOT_FOUND.findall(log_tail(check.log, 2000))):
        return None
    program = "".join(found[-1])
    return program if program.startswith("/") or "/" not in program else None


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(first_of(names, _MAX_NAMES))
