"""The steps of an attempt: the workspace, the agent and its repairs, the checks and the verdict."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from agentrun.delegation.attempt import commit_message, prompts
from agentrun.delegation.attempt.agent_runs import AgentRuns
from agentrun.delegation.attempt.earlier_work import EarlierWork
from agentrun.delegation.attempt.evaluation import Evaluation
from agentrun.delegation.attempt.report import redacted
from agentrun.delegation.attempt.saved_session import SavedSession, keep_session
from agentrun.delegation.attempt.start import Start
from agentrun.delegation.attempt.verdict import (
    CHECKOUT_CHANGED,
    CUT_SHORT,
    INTERRUPTED,
    Judgement,
    Observed,
    failure_of,
    judge_run,
)
from agentrun.delegation.candidate import Candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git import transport
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.storage import records
from agentrun.delegation.task import Task
from agentrun.delegation.workspace import copies, patterns
from agentrun.delegation.workspace.changes import Change
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.location import WORKSPACE, working_at
from agentrun.delegation.workspace.workspace import Workspace, has_own_objects
from agentrun.errors import Rejected
from agentrun.events import End, Notice

_RESULT_CHARACTERS = 2000
#: These failures would affect the next candidate too, or make it unsafe to continue.
_STOPPING = ("setup", "canonical")
_REPAIRABLE = ("check", "proof")
#: With no model call, these mean that the CLI could not load a saved session.
_NOT_RESUMED = ("agent", "protocol")


class AttemptRunner:
    def __init__(
        self,
        task: Task,
        candidate: Candidate,
        folder: str,
        context: DelegationContext,
        earlier: EarlierWork,
    ) -> None:
        self._task, self._candidate, self._folder, self._context = task, candidate, folder, context
        self._earlier = earlier
        self._runs = AgentRuns(candidate, folder, context, earlier.own, repairs=task.repair > 0)
        #: The fields of the attempt, as they become known.
        self._fields: dict[str, Any] = earlier.fields()
        self._evaluation: Evaluation | None = None
        self._warnings: list[str] = []
        #: Only those about the last round's change are reported.
        self._change_warnings: list[str] = []
        #: Whether the workspace has work that is in no patch.
        self._unsaved = False
        #: Whether the agent changed the files that it started from.
        self._edited = False
        self._checkout_is_suspect = False

    def run(self) -> Attempt:
        try:
            source = Repository(self._task.repo, self._context.environ)
            self._candidate.require_no_write_to(source.root, source.git_dir)
            judgement = self._run_and_compare_checkout(source)
        except (Rejected, OSError) as error:
            judgement = failure_of(error, self._folder)
        if self._context.stopping and judgement.verdict in ("failed", "unavailable"):
            judgement = INTERRUPTED  # what stops it, such as a full disk, may be why it failed
        for warning in self._change_warnings:
            self._warn(warning)
        if self._checkout_is_suspect:  # whatever else went wrong, the chain must stop
            judgement = CHECKOUT_CHANGED
        return self._report(judgement, kept=judgement.verdict == "pass" or self._unsaved)

    def _run_and_compare_checkout(self, source: Repository) -> Judgement:
        before = source.fingerprint()
        try:
            self._runs.secrets += copies.secrets_in(source.root, self._task.copy)
            self._candidate.redactor.add(self._runs.secrets)
            options, redactor = self._candidate.options, self._candidate.redactor
            folder = AttemptFolder(
                self._folder, self._task, source, options, redactor, self._context
            )
            self._evaluation = Evaluation(folder, self._warn)
            start = Start(folder, self._candidate, self._earlier, self._warn)
            with working_at(start.path, self._folder) as path, ExitStack() as cleanup:
                workspace = Workspace(folder, path)
                judgement = self._prepare(workspace, start, cleanup)
                commit = self._task.base
                if not judgement:
                    judgement, commit = self._run_rounds(workspace, start, self._evaluation)
                if judgement.verdict == "pass":
                    workspace.remove_dependencies(self._fields["changed_paths"])
            if self._runs.session and not options.no_history:
                session = SavedSession(self._runs.session, workspace.path_inside)
                keep_session(self._folder, session, redactor)
        finally:
            self._fields["canonical_unchanged"] = unchanged = source.fingerprint() == before
            self._checkout_is_suspect = not unchanged and not self._candidate.confined
        if self._checkout_is_suspect:
            return CHECKOUT_CHANGED
        if not unchanged:
            self._warn("your checkout changed meanwhile; the sandbox kept the agent out of it")
        if judgement.verdict == "pass":
            self._fields |= {"bundle": workspace.store.keep(commit), "transport_commit": commit}
        return judgement

    def _prepare(self, workspace: Workspace, start: Start, cleanup: ExitStack) -> Judgement | None:
        """Return a judgement if the agent cannot start."""
        if flag := self._runs.spent_limit:
            return Judgement("failed", f"{flag} leaves no room to continue", "limit")
        self._fields["setup"] = setup = tuple(workspace.prepare(cleanup))
        for warning in workspace.checkouts.warnings:
            self._warn(warning)
        if self._context.stopping:
            return INTERRUPTED
        if setup and not setup[-1].passed:
            reason = f"the setup `{setup[-1].command}` {setup[-1].ending} on the base"
            return Judgement("failed", reason, "setup", setup[-1].resource_limit)
        start.fill(workspace)
        records.save_start(
            self._folder,
            profile=self._candidate.name,
            copied=sorted(workspace.copied),
            dependencies=workspace.dependencies,
        )
        return None

    def _run_rounds(
        self, workspace: Workspace, start: Start, evaluation: Evaluation
    ) -> tuple[Judgement, str]:
        """Run the agent and its repairs. Return the judgement and the commit that was judged."""
        task, context, runs = self._task, self._context, self._runs
        repairs = task.repair - sum(each.repairs for each in self._earlier.own)
        end, round, repairing = self._run_first(workspace, start), 0, ""
        while True:
            change, found = self._observe(workspace, start, end, repairing)
            evaluation.proof = {}
            if found:
                return found, task.base
            commit = task.base
            if change.tree:
                message = self._fields["message"]
                credits = (*self._fields["earlier_credits"], runs.credit)
                commit = transport.commit(workspace.store, task, change.tree, message, credits)
            judgement = evaluation.judge(commit, change.tree, change.paths, round)
            if judgement.failure not in _REPAIRABLE or evaluation.hopeless or round >= repairs:
                return judgement, commit
            if flag := runs.spent_limit:
                reason = f"{judgement.reason}, and {flag} leaves no room for a repair"
                return judgement._replace(reason=reason), commit
            self._fields["repairs"] = round = round + 1
            context.report_progress("repair", f"{round} of {repairs}")
            end, repairing = self._run(workspace, self._repair_prompt(evaluation)), judgement.reason

    def _run_first(self, workspace: Workspace, start: Start) -> End:
        self._runs.session = start.session
        end = self._run(workspace, start.prompt(workspace))
        if start.session and not end.usage.tokens and end.failure in _NOT_RESUMED:
            start.drop_session(end.detail)
            self._runs.session = None
            end = self._run(workspace, start.prompt(workspace))
        return end

    def _run(self, workspace: Workspace, prompt: str) -> End:
        self._unsaved = True
        return self._runs.run(prompt, workspace.agent_options, workspace.site)

    def _repair_prompt(self, evaluation: Evaluation) -> str:
        resumed, found = bool(self._runs.session), evaluation.proof
        if "proof" not in found:
            return prompts.repair(self._task, evaluation.last_checks, resumed=resumed)
        facts = (found["proof"], found["proof_reason"], found["proof_files"])
        return self._candidate.redactor.text(
            prompts.proof_repair(self._task, *facts, resumed=resumed)
        )

    def _observe(
        self, workspace: Workspace, start: Start, end: End, repairing: str
    ) -> tuple[Change, Judgement | None]:
        """Return the change and, unless the checks decide, the judgement."""
        task = self._task
        if end.model_receipt_detail and end.model_receipt_status == "not-observable":
            self._warn(end.model_receipt_detail)
        change = workspace.collect_change()
        self._save(workspace, change)
        self._edited = change.tree != start.tree
        self._describe(workspace)
        seen = Observed(
            end=end,
            changed_paths=change.paths,
            out_of_scope=patterns.out_of_scope(workspace.store, task.scope, change.paths),
            leaks=change.leaks,
            obstacle=change.obstacle,
            repairing=repairing,
            same_as_original=change.tree == start.original_tree,
        )
        self._fields["out_of_scope"] = tuple(seen.out_of_scope)
        return change, judge_run(seen, allow_no_change=task.allow_no_change)

    def _save(self, workspace: Workspace, change: Change) -> None:
        """Save the change as a patch. A repair that undoes everything keeps the earlier patch."""
        self._fields |= {"changed_paths": tuple(change.paths), "left_out": tuple(change.left_out)}
        self._fields["diffstat"], self._change_warnings = "", change.warnings
        if change.tree and change.paths:
            self._fields["patch"] = transport.save_patch(workspace.store, change.tree)
            self._fields["diffstat"] = transport.diffstat(workspace.store, change.tree)
        elif has_own_objects(workspace.path):
            self._warn("the agent's git has commits or a stash that its files do not show")
            return
        self._unsaved = not change.whole

    def _describe(self, workspace: Workspace) -> None:
        earlier, redact = self._earlier, self._candidate.redactor.text
        own = (commit_message.from_agent(redact(each)) for each in workspace.commit_messages())
        messages = (*earlier.fields()["agent_messages"], *filter(None, own))
        original = earlier.original.message if earlier.original else ""
        self._fields["agent_messages"] = messages
        self._fields["message"] = commit_message.compose(self._task, original, messages)

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.append(message)
            self._context.emit(self._candidate.redactor.event(Notice(message=message)))

    def _report(self, judgement: Judgement, *, kept: bool) -> Attempt:
        runs, evaluation = self._runs, self._evaluation
        end = runs.ends[-1] if runs.ends else None
        attempt = Attempt(
            **vars(runs.credit),
            **judgement._asdict(),
            runtime=self._candidate.runtime.name,
            usage=runs.usage,
            turns=runs.turns,
            agent_duration_ms=runs.duration_ms,
            retry_after_s=end.retry_after_s if end else None,
            result=end.result[:_RESULT_CHARACTERS] if end and end.result else None,
            stops_chain=judgement.failure in _STOPPING or bool(evaluation and evaluation.hopeless),
            warnings=tuple(self._warnings),
            events=runs.events if end else None,
            workspace=os.path.join(self._folder, WORKSPACE) if kept else None,
            **self._fields | (evaluation.fields() if evaluation else {}),
        )
        if attempt.failure in CUT_SHORT and (self._edited or runs.usage.tokens):
            attempt = replace(attempt, unfinished=not attempt.obstacle_to_reuse)
        return redacted(attempt, self._candidate.redactor)
