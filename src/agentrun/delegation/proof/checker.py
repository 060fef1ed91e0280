"""Runs a task's checks on a fresh checkout of a commit, which is removed afterwards."""

import os
import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Literal

from agentrun._base.paths import remove_tree
from agentrun.delegation.proof import hidden, reports
from agentrun.delegation.proof.decide import CheckRun, is_failure
from agentrun.delegation.proof.trees import edited_tests
from agentrun.delegation.receipt import Check, Tree
from agentrun.delegation.workspace import copies
from agentrun.delegation.workspace.commands import Commands, log_tail
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.location import CHECKOUT_INSIDE
from agentrun.delegation.workspace.setup.run import Setup
from agentrun.delegation.workspace.tracked import TrackedFiles
from agentrun.errors import Rejected

#: The checks that still run after one has failed.
Extent = Literal["none", "visible", "all"]
_FOLDERS = ("checkout", "check-cache", "check-files")
# The last line of `python -m` and of make, which have exit codes of their own.
_NOT_STARTED = re.compile(r"(python[\d.]*: No module named \S+|\*\*\* \[.*\] Error 12[67])$")


class Checker:
    def __init__(self, folder: AttemptFolder) -> None:
        self._folder, self._task = folder, folder.task
        self.hidden_files = hidden.read_files(folder.task.hidden_files)

    def run(self, commit: str, round: int, tree: Tree, extent: Extent) -> CheckRun:
        paths = [os.path.join(self._folder.path, name) for name in _FOLDERS]
        try:
            with ExitStack() as cleanup:
                return self._run(commit, round, tree, extent, cleanup)
        finally:
            for path in paths:
                remove_tree(path)
            if left := [path for path in paths if os.path.lexists(path)]:
                raise Rejected(f"{left[0]} cannot be removed", fix="check its owner")

    def _run(
        self, commit: str, round: int, tree: Tree, extent: Extent, cleanup: ExitStack
    ) -> CheckRun:
        folder, task = self._folder, self._task
        checkout, _, scratch = (os.path.join(folder.path, name) for name in _FOLDERS)
        check_out = partial(self._check_out, commit)
        check_out(checkout)
        tracked = None
        if len((*task.setup[:1], *task.check, *task.hidden_check)) > 1:
            tracked = TrackedFiles(checkout, scratch, check_out)
        copied = copies.copy_in(folder.source.root, task.copy, checkout)
        setup = Setup(
            folder, checkout, commit, round, tree, fixed_path=self._has_fixed_path(commit)
        )
        if (prepared := setup.prepare(copied, cleanup)).failed:
            return CheckRun(checks=tuple(prepared.failed), setup_failed=True)
        commands = Commands(folder, prepared.site, round, tree)
        run = CheckRun()
        if tracked and task.setup:
            tracked.keep_setup(unchanged=prepared.backdated)
            if tracked.prepared and not task.no_proof:
                run = CheckRun(rewritten=edited_tests(folder.store, task, commit, tracked.prepared))
        collected = reports.Reports(checkout, task.junit)
        stale = collected.remove_files()
        if tracked:
            tracked.forget(stale)
        done: list[Check] = []
        for is_hidden, lines in ((False, task.check), (True, task.hidden_check)):
            for number, line in enumerate(lines, 1):
                wanted = extent == "all" or (extent == "visible" and not is_hidden)
                if folder.context.stopping or (not wanted and any(map(is_failure, done))):
                    break
                if tracked and done:
                    tracked.restore()
                if is_hidden:
                    hidden.lay_over(checkout, self.hidden_files)
                    done.append(commands.hidden_check(number, line))
                else:
                    done.append(commands.check(number, line))
                    collected.read()
        report, error = collected.result()
        failed = [check for check in done if not check.passed]
        missing = [each.command for each in failed if _NOT_STARTED.search(log_tail(each.log, 500))]
        return replace(
            run, checks=tuple(done), not_started=missing, report=report, report_error=error
        )

    def _has_fixed_path(self, commit: str) -> bool:
        """A snapshot needs the workspace's path. But a change must not pass by naming that path."""
        search = ("diff-tree", "-r", "--name-only", f"-S{CHECKOUT_INSIDE}", self._task.base, commit)
        if not self._task.setup_key:
            return False
        return commit == self._task.base or not self._folder.store.git.run(*search)

    def _check_out(self, commit: str, path: str) -> None:
        self._folder.checkouts.make(path, commit, converted=True)
        self._folder.checkouts.fill_in_lfs(path)
