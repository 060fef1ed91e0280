import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrun.errors import Rejected
from work.driving import ACTIVE, artifact, dump, log, settled


@pytest.mark.parametrize(
    ("action", "decision", "outcome"),
    [("approve", "approved", "succeeded"), ("reject", "rejected", "failed")],
)
def test_a_question_waits_with_no_process_and_keeps_its_decision_to_itself(
    ledger, work, action, decision, outcome
):
    execution = settled(ledger, ledger.start(work, "human", ["Ship", "it?"]))
    assert (execution.projection, execution.latest.label) == (ACTIVE, "Ship it?")
    decided = getattr(ledger, action)(execution.id, "for a private reason")
    assert decided.projection.outcome == outcome
    kept = json.loads(artifact(decided, "decision.json").read_text())
    assert (kept["decision"], kept["note"]) == (decision, "for a private reason")
    assert "private reason" in log(ledger, execution)
    assert "private reason" not in dump(ledger)


def test_of_racing_decisions_one_remains_and_the_others_are_rejected(ledger, work):
    execution = ledger.start(work, "human")

    def decide(action):
        try:
            return action(execution.id).projection.outcome
        except Rejected:
            return None

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(decide, [ledger.approve, ledger.reject] * 4))
    outcome = settled(ledger, execution).projection.outcome
    assert list(filter(None, answers)) == [outcome]
    assert outcome == ("succeeded", "failed")[answers.index(outcome) % 2]


def test_a_withdrawn_question_cannot_be_approved(ledger, work):
    execution = ledger.start(work, "human")
    assert ledger.cancel(execution.id).projection.outcome == "cancelled"
    with pytest.raises(Rejected, match="already ended"):
        ledger.approve(execution.id)
