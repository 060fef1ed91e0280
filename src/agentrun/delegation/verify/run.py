"""Runs a verification. It is saved as a delegation with one attempt, so `show` and `apply` work."""

import os
import time
from dataclasses import replace
from typing import Any

from agentrun.delegation.attempt.evaluation import Evaluation
from agentrun.delegation.attempt.report import redacted
from agentrun.delegation.attempt.verdict import (
    CHECKOUT_CHANGED,
    Judgement,
    Observed,
    failure_of,
    judge_run,
)
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.fallback import conclude
from agentrun.delegation.git import transport
from agentrun.delegation.git.object_store import GITLINK, ObjectStore, listing
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.phrases import named
from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.storage import records
from agentrun.delegation.storage.terms import save_terms
from agentrun.delegation.verify.plan import Verification
from agentrun.delegation.workspace import copies, patterns
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.leaks import LeakFinder
from agentrun.delegation.workspace.workspace import clear
from agentrun.errors import Rejected, reject_os_error
from agentrun.events import End, Notice, now
from agentrun.loading.observers import observing
from agentrun.runner.context import RunContext


def run_verification(verification: Verification, context: DelegationContext) -> Receipt:
    """The context's output gets the warnings, but not the receipt."""
    task = verification.task
    record = records.Record(task.id, context.environ)
    saving = reject_os_error(f"cannot write to {record.folder}", fix="free some disk space")
    with observing(delegation=task.id), record.held(), saving:
        record.begin(task)
        save_terms(record.folder, task, context)
        for message in task.warnings:
            context.emit(Notice(message=message))
        attempt = _Verifier(verification, record.new_attempt(), context).run()
        records.save_attempt(attempt)
        clear(attempt.folder, keep_workspace=False, keep_store=attempt.verdict == "pass")
        record.save(receipt := replace(conclude(task, [attempt]), verifies=verification.subject))
        if verification.attempt and receipt.passed:
            records.Record(verification.subject, context.environ).save_verified(task.id)
    return receipt


class _Verifier:
    def __init__(self, verification: Verification, path: str, context: DelegationContext) -> None:
        self._verification, self._task, self._path = verification, verification.task, path
        options = verification.options
        self._redactor = RunContext(options.replace(cwd=os.sep), context.environ).redactor
        self._context = context.isolating_setup(self._task, options, self._redactor)
        self._fields: dict[str, Any] = {}
        self._warnings: list[str] = []

    def run(self) -> Attempt:
        started, clock, earlier = now(), time.monotonic(), self._verification.attempt
        source = Repository(self._task.repo, self._context.environ)
        before = source.fingerprint()
        try:
            judgement = self._judge(source)
        except (Rejected, OSError) as error:
            judgement = failure_of(error, self._path)
        unchanged = source.fingerprint() == before
        if not (unchanged or self._verification.confined):
            judgement = CHECKOUT_CHANGED
        if judgement.verdict != "pass":
            self._fields |= {"bundle": None, "transport_commit": None}
        if earlier:
            same = ("runtime", "model", "model_receipt_status", "earlier_credits")
            self._fields |= {name: getattr(earlier, name) for name in same}
        attempt = Attempt(
            profile=self._task.agents[0],
            **judgement._asdict(),
            canonical_unchanged=unchanged,
            warnings=tuple(self._warnings),
            started=started,
            duration_ms=round((time.monotonic() - clock) * 1000),
            folder=self._path,
            **self._fields,
        )
        return redacted(attempt, self._redactor)

    def _judge(self, source: Repository) -> Judgement:
        task, options, earlier = self._task, self._verification.options, self._verification.attempt
        self._redactor.add(copies.secrets_in(source.root, task.copy))
        folder = AttemptFolder(self._path, task, source, options, self._redactor, self._context)
        store = folder.store
        commit = self._commit_of(earlier, store) if earlier else self._verification.subject
        tree = store.git.text("rev-parse", f"{commit}^{{tree}}")
        seen = self._observe(store, commit)
        self._fields["changed_paths"] = tuple(seen.changed_paths)
        self._fields["out_of_scope"] = tuple(seen.out_of_scope)
        if seen.changed_paths and not seen.leaks:
            self._fields["patch"] = transport.save_patch(store, tree)
            self._fields["diffstat"] = transport.diffstat(store, tree)
        if judgement := judge_run(seen, allow_no_change=task.allow_no_change):
            empty = judgement.failure == "no_change"
            return (
                judgement._replace(reason="it does not differ from the base")
                if empty
                else judgement
            )
        evaluation = Evaluation(folder, self._warn)
        if earlier and self._verification.repeats:
            evaluation.failed[tree] = {each.command for each in earlier.checks if not each.passed}
        try:
            judgement = evaluation.judge(commit, tree, seen.changed_paths, 0)
        finally:
            self._fields |= evaluation.fields()
        if judgement.verdict == "pass":
            self._fields |= {"bundle": store.keep(commit), "transport_commit": commit}
        return judgement

    def _commit_of(self, attempt: Attempt, store: ObjectStore) -> str:
        tree = transport.tree_of_patch(store, attempt.patch or "")
        return transport.commit(store, self._task, tree, self._task.message, attempt.credits)

    def _observe(self, store: ObjectStore, commit: str) -> Observed:
        old, new, redactor = store.entries, listing(store.git, commit), self._redactor
        paths = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
        modules = [p for p in paths if any(e.get(p, "").startswith(GITLINK) for e in (old, new))]
        finder = LeakFinder(store, redactor)
        for path in paths if redactor else ():
            if path in new:
                finder.check(path, store.blob(new[path]))
        for warning in finder.warnings:
            self._warn(warning)
        return Observed(
            end=End(status="finished"),
            changed_paths=paths,
            out_of_scope=patterns.out_of_scope(store, self._task.scope, paths),
            leaks=finder.leaks,
            obstacle=f"a changed submodule cannot be checked: {named(modules)}"
            if modules
            else None,
        )

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.append(message)
            self._context.emit(self._redactor.event(Notice(message=message)))
