import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrun.errors import Rejected
from support.harness import wait_for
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


def test_waiting_questions_are_listed_and_decisions_are_shown_with_their_notes(cli):
    def output(*args):
        return cli.run(*args).expect(0).stdout

    work = output("work", "create", "Ship it").strip()
    first, second = (
        output("work", "start", work, "human", "--", text).strip() for text in ("Ship?", "Tell?")
    )
    wait_for(lambda: output("work", "questions").count("  question  ") == 2, "both questions")
    output("execution", "reject", first, "--note", "Not yet\n  approved \x1b[2J")
    (waiting,) = json.loads(output("work", "questions", "--json"))
    assert (waiting["execution_id"], waiting["work_id"], waiting["text"]) == (second, work, "Tell?")
    decisions = {
        each["text"]: (each["decision"], each["note"][:7])
        for each in json.loads(output("work", "questions", work, "--json"))
    }
    assert decisions == {"Ship?": ("rejected", "Not yet"), "Tell?": (None, "")}
    shown = output("work", "show", work)
    assert re.search(r"question +Ship\?\n  rejected +by \S+ at .*: Not yet\n {18}approved", shown)
    assert "\x1b" not in shown
