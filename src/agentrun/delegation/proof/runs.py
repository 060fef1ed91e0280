"""Makes the extra runs of a proof, each at most once."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from agentrun.delegation.git import transport
from agentrun.delegation.proof import hidden
from agentrun.delegation.proof.checker import Checker, Extent
from agentrun.delegation.proof.decide import CheckRun
from agentrun.delegation.proof.trees import ChangeTrees
from agentrun.delegation.receipt import Tree
from agentrun.delegation.workspace.commands import log_path, log_tail
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.errors import Rejected

#: Another attempt gets this much of the end of each log.
_SHARED_LOG_BYTES = 16_000
_TERMS = ("check", "hidden_check", "setup", "setup_allow_host", "copy", "check_timeout", "junit")
_STEPS = {
    "base": "the checks on the base",
    "base-tests": "the base's test files on the new code",
    "new-tests": "the changed test files without the new code",
}


class ProofRuns:
    """The runs for one commit, on which the checks gave `result`."""

    def __init__(
        self, folder: AttemptFolder, checker: Checker, commit: str, round: int, result: CheckRun
    ) -> None:
        self._folder, self._checker, self._commit, self._round = folder, checker, commit, round
        self.done: dict[Tree, CheckRun] = {"result": result}
        # A report must have the tests of every check.
        self._extent: Extent = "visible" if folder.task.junit else "none"

    @cached_property
    def trees(self) -> ChangeTrees:
        return ChangeTrees(self._folder.store, self._folder.task, self._commit)

    def on(self, tree: Tree) -> CheckRun:
        if (tree := self._same_as(tree)) not in self.done:
            self.done[tree] = self.run(tree, self._extent)
        return self.done[tree]

    def known(self, tree: Tree) -> bool:
        key = self._key(self._folder.task.base, self._extent)
        return tree in self.done or (tree == "base" and self._folder.context.results.known(key))

    def run(self, tree: Tree, extent: Extent) -> CheckRun:
        if self._folder.context.stopping:
            return CheckRun(error="it was interrupted")
        try:
            if tree == "base":
                return self._shared_run(tree, self._folder.task.base, extent)
            build = (
                self.trees.with_base_tests if tree == "base-tests" else self.trees.with_base_code
            )
            return self._shared_run(tree, build(), extent)
        except (Rejected, OSError) as error:
            return CheckRun(error=str(error))

    def _same_as(self, tree: Tree) -> Tree:
        """With only code, or only test files, a combination is the base or the result."""
        if tree in ("base", "result"):
            return tree
        if not self.trees.split.tests:
            return "result" if tree == "base-tests" else "base"
        if not self.trees.split.code:
            return "base" if tree == "base-tests" else "result"
        return tree

    def _shared_run(self, tree: Tree, id: str, extent: Extent) -> CheckRun:
        """`id` is the base, or else the id of a git tree."""
        folder, context, key = self._folder, self._folder.context, self._key(id, extent)
        if found := context.results.claim(key, lambda: context.stopping):
            return self._adopted(tree, *found)
        shared = None
        try:
            context.report_progress("proof", _STEPS[tree])
            if tree != "base":
                id = transport.commit(folder.store, folder.task, id, "proof", ())
            run = self._checker.run(id, self._round, tree, extent)
            if context.stopping:
                return CheckRun(error="it was interrupted")
            if not run.setup_failed:  # setup may only have lost its network for a moment
                shared = run, [log_tail(check.log, _SHARED_LOG_BYTES) for check in run.checks]
            return run
        finally:
            context.results.release(key, shared)

    def _adopted(self, tree: Tree, run: CheckRun, logs: list[str]) -> CheckRun:
        """Another attempt's run, with its logs in this attempt's folder."""
        checks = []
        for check, text in zip(run.checks, logs, strict=True):
            name = ".".join(os.path.basename(check.log).split(".")[-2:])
            path = log_path(self._folder.path, self._round, tree, name)
            Path(path).write_bytes(f"{self._folder.redactor.text(text)}\n".encode())
            checks.append(replace(check, log=path, round=self._round, tree=tree, duration_ms=0))
        return replace(run, checks=tuple(checks))

    def _key(self, id: str, extent: Extent) -> str:
        """All that a run's result depends on."""
        folder, task = self._folder, self._folder.task
        terms = [
            getattr(task, name) for name in (*_TERMS, "setup_key", "check_dir", "tests", "no_proof")
        ]
        options = sorted(folder.options.for_command("exec").replace(timeout=None).given.items())
        inputs = (hidden.digest(self._checker.hidden_files), folder.context.setup_variables(task))
        return repr((folder.source.root, task.base, id, extent, terms, options, inputs))
