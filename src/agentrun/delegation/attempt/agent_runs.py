"""Runs the agent of an attempt, first and for each repair. The runs share their limits."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from agentrun._base.usage import Totals
from agentrun.delegation.attempt.saved_session import SESSIONS
from agentrun.delegation.candidate import Candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Attempt, Credit, summed
from agentrun.delegation.storage.secret_digests import save_digests
from agentrun.delegation.workspace.folder import Site
from agentrun.errors import Rejected
from agentrun.events import End, ReceiptStatus
from agentrun.options.values import OPTIONS, Options
from agentrun.redact import Redactor
from agentrun.runner.output.command_log import logging_to
from agentrun.runner.prepare import set_up_run
from agentrun.runner.run import RunResult, run_agent
from agentrun.runner.validate import validate_run

_RAW_HEAD_BYTES = 32 << 20


class AgentRuns:
    def __init__(
        self,
        candidate: Candidate,
        folder: str,
        context: DelegationContext,
        earlier: Sequence[Attempt],
        *,
        repairs: bool,
    ) -> None:
        """The `earlier` attempts count towards the limits too."""
        self._candidate = candidate
        self._folder = folder
        self._context = context
        self._earlier, self._repairs = earlier, repairs
        self._runs: list[RunResult] = []
        #: The session that the next run resumes.
        self.session: str | None = None
        #: Secrets of the delegation itself, which each run must redact too.
        self.secrets: list[str] = []
        self.events = os.path.join(folder, "events.jsonl")

    @property
    def ends(self) -> list[End]:
        return [run.end for run in self._runs]

    @property
    def usage(self) -> Totals:
        return summed([end.usage for end in self.ends])

    @property
    def model(self) -> str | None:
        """The model that used the most tokens, or else the requested one."""
        shares = {name: each for name, each in self.usage.by_model.items() if name != "unknown"}
        busiest = max(shares, key=lambda name: shares[name].tokens, default=None)
        return busiest or self._candidate.access.model

    @property
    def model_receipt(self) -> ReceiptStatus:
        seen = {end.model_receipt_status for end in self.ends}
        return next((each for each in ("mismatch", "verified") if each in seen), "not-observable")

    @property
    def credit(self) -> Credit:
        return Credit(
            profile=self._candidate.name,
            model=self.model,
            model_receipt_status=self.model_receipt,
            run_ids=tuple(end.run_id for end in self.ends if end.run_id),
        )

    @property
    def turns(self) -> int:
        return sum(run.turns for run in self._runs)

    @property
    def duration_ms(self) -> int:
        return sum(end.duration_ms for end in self.ends)

    @property
    def spent_limit(self) -> str | None:
        """The flag of a limit that leaves nothing for another run."""
        limits = self._remaining_limits()
        return next((OPTIONS[name].flag for name in limits if limits[name] <= 0), None)

    def run(self, prompt: str, options: Options, site: Site) -> End:
        context, candidate = self._context, self._candidate
        raw = f"{self._folder}/{len(self._runs)}.raw.jsonl"
        options = options.replace(**self._remaining_limits())
        if "resume" in candidate.runtime.options and not options.session_dir:
            options = options.replace(session_dir=os.path.join(self._folder, SESSIONS))
        if self.session:
            options = options.replace(resume=self.session, image=None)
        with (
            context.output.copied_to(self.events, f"{self._folder}/stderr.log"),
            logging_to([raw], Redactor(), _RAW_HEAD_BYTES) as pipe,  # the run has redacted it
            ExitStack() as cleanup,
        ):
            options = options.replace(raw=f"/dev/fd/{pipe}")
            try:
                valid = validate_run(
                    candidate.runtime.name, prompt, options, context.environ, site.mounts
                )
                valid.context.redactor.add(self.secrets)
                candidate.redactor.add(valid.access.secrets)
                save_digests(self._folder, candidate.redactor)
                run = set_up_run(valid, cleanup)
                if run.sessions:
                    run.sessions.asked_for = self._repairs or bool(candidate.options.session_dir)
                if site.cache:
                    site.cache.link_into(run.sandbox_setup.scratch.home)
                result = run_agent(run, context.output, context.cancel)
            except Rejected as error:
                result = RunResult(rejection(error), 2)
                context.emit(result.end)
        self._runs.append(result)
        end, self.session = result.end, result.end.session_id
        if end.failure == "quota" and end.retry_after_s:
            self._candidate.quota.mark_exhausted(end.retry_after_s)
        elif end.status == "finished" and not context.check_quota:
            self._candidate.quota.clear()
        return end

    def _remaining_limits(self) -> dict[str, float]:
        earlier = self._earlier
        usages = [self.usage, *(each.usage for each in earlier)]
        used = {
            "timeout": (self.duration_ms + sum(each.agent_duration_ms for each in earlier)) / 1000,
            "max_turns": self.turns + sum(each.turns for each in earlier),
            "max_tokens": sum(usage.tokens for usage in usages),
            "max_cost": sum(usage.cost_usd or 0 for usage in usages),
        }
        limits = self._candidate.options.given
        return {name: round(limits[name] - used[name], 9) for name in used if name in limits}


def rejection(error: Rejected) -> End:
    """The `end` event of a run that was not started."""
    return End(status="rejected", detail=str(error), failure=error.failure)
