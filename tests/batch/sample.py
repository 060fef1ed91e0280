"""The report of a night that never was: made-up results, the same each time."""

import heapq
import itertools
import os
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest import mock

from agentrun._base.usage import Totals
from agentrun.batch import report
from agentrun.batch.report.summary import Heading
from agentrun.batch.result import Result
from agentrun.delegation.fallback import conclude, next_step
from agentrun.delegation.receipt import Attempt, Check
from agentrun.delegation.task import Task
from agentrun.options.values import Options
from history.sample import fix, write_transcript

EVENING = datetime(2026, 3, 2, 21, 40, tzinfo=UTC)
AGENTS = {"quick": "small-model", "careful": "large-model"}
_REPOS = ("billing", "search", "checkout", "mailer", "reports", "gateway", "accounts", "catalog")
_CHORES = {
    "utcnow": "Replace datetime.utcnow() with an aware datetime",
    "pydantic": "Move the models to Pydantic 2",
    "timeouts": "Give every outgoing request a timeout",
    "types": "Make mypy --strict pass on the public API",
    "flaky": "Fix the flaky test without adding a retry",
}
_PATCH = """\
diff --git a/src/tokens.py b/src/tokens.py
index 3b18e51..a042389 100644
--- a/src/tokens.py
+++ b/src/tokens.py
@@ -1,6 +1,6 @@
-from datetime import datetime, timedelta
+from datetime import UTC, datetime, timedelta
\x20
\x20
 def expires(minutes):
-    return datetime.utcnow() + timedelta(minutes=minutes)
+    return datetime.now(UTC) + timedelta(minutes=minutes)
"""
_FAILURE = """\
    def test_a_fresh_token_is_valid():
>       assert issued_at < expires(5)
E       TypeError: can't compare offset-naive and offset-aware datetimes

FAILED tests/test_tokens.py::test_a_fresh_token_is_valid
1 failed, 211 passed in 38.20s
"""


def write_sample(folder, count, *, compare=False, bulk=1, tries=0, rounds=0):
    """`bulk` makes each patch and log that many times as long. `rounds` adds transcripts."""
    files = {"patch": _PATCH, "failed": _FAILURE, "pass": "212 passed in 37.91s\n"}
    for name, text in files.items():
        (folder / name).write_text(text * bulk)
    chance, free, results = random.Random(11), [0.0] * 8, []
    for number in range(count):
        repo, chore = _REPOS[number // 5 % 8], list(_CHORES)[number % 5]
        name = f"{repo}-{chore}" + (f"-{number // 40 + 1}" if number >= 40 else "")
        chains = [(agent,) for agent in AGENTS] if compare else [tuple(AGENTS)]
        for agents, try_number in itertools.product(chains, range(1, tries + 1) or [None]):
            options = {
                "message": _CHORES[chore],
                "agents": agents,
                "repo": f"git@example.com:shop/{repo}.git",
                "base": f"{random.Random(repo).getrandbits(160):040x}",
                "scope": ("src/", "tests/"),
            }
            task = Task(
                options=Options(options),
                id=f"{chance.getrandbits(48):012x}",
                prompt="",
                author_name="",
                author_email="",
            )
            at, attempts = heapq.heappop(free), []
            while agent := next_step(attempts, agents).candidate:
                attempts.append(_attempt(folder, agent, at, chance))
                if rounds and attempts[-1].events:
                    id = f"{task.id}{len(attempts):04}"
                    if not (folder / f"transcripts/{id}.jsonl").exists():
                        write_transcript(folder, id, fix(rounds))
                    attempts[-1] = replace(attempts[-1], run_ids=(id,))
                at += attempts[-1].duration_ms / 1000
            heapq.heappush(free, at)
            receipt = conclude(task, attempts)
            result = Result(
                task=name,
                agent=agents[0] if compare else None,
                try_number=try_number,
                origin=task.repo,
                status=receipt.status,
                ended=True,
                attempt_costs_usd=tuple(attempt.usage.cost_usd for attempt in attempts),
                cost_usd=receipt.usage.cost_usd,
                receipt=receipt,
            )
            results.append(result)
    spent = sum(result.cost_usd for result in results)
    heading = Heading(
        "upkeep.toml", "5c1e0b7d92af", _time(0), _time(max(free)), "ended", spent, 150
    )
    with mock.patch.dict(os.environ, AGENTRUN_STATE_DIR=str(folder)):
        return report.write(folder, heading, results)


def _attempt(folder, agent, at, chance):
    if agent == "quick" and 8000 < at < 10_500:
        reason = "it is out of quota until 2026-03-03 00:35:00 UTC"
        usage = Totals(cost_usd=0)
        return Attempt(
            profile=agent, verdict="unavailable", failure="quota", reason=reason, usage=usage
        )
    seconds, luck = chance.lognormvariate(6.4, 0.45), chance.random()
    failure = "check" if luck < 0.19 else "scope" if luck < 0.22 else None
    failure = "timeout" if seconds > 1500 else failure
    verdict = "failed" if failure else "pass"
    check = Check(
        command="pytest -q",
        exit_code=int(bool(failure)),
        log=str(folder / verdict),
        duration_ms=38_200,
    )
    reasons = {
        None: "1 path changed, and 1 check passed",
        "check": "`pytest -q` exited 1",
        "scope": "out of scope: pyproject.toml",
        "timeout": "stopped after --timeout 1500 s",
    }
    rate = 4e-4 if agent == "quick" else 12e-4
    return Attempt(
        profile=agent,
        verdict=verdict,
        failure=failure,
        reason=reasons[failure],
        model=AGENTS[agent],
        changed_paths=("src/tokens.py",),
        checks=(check,) if failure in (None, "check") else (),
        repairs=int(luck > 0.9),
        diffstat=" 1 file changed, 2 insertions(+), 2 deletions(-)",
        usage=Totals(input_tokens=round(seconds * 900), cost_usd=round(seconds * rate, 4)),
        result="expires() now returns an aware datetime.",
        started=_time(at),
        duration_ms=round(min(seconds, 1500) * 1000),
        events="events.jsonl",
        patch=str(folder / "patch"),
    )


def _time(seconds):
    return (EVENING + timedelta(seconds=seconds)).isoformat()
