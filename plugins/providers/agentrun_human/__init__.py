"""The `human` provider: a question that stays active, with no process, until a person answers.

The first decision is final. It is saved in the dispatch's folder, with its note and its author.
"""

import os
import pwd
from collections.abc import Mapping

from agentrun.events import now
from agentrun.plugin.provider import (
    Job,
    Operation,
    Plan,
    Provider,
    Question,
    Ref,
    Rejected,
    Report,
    Request,
    State,
    Support,
    Turn,
    hookimpl,
    read_note,
    write_note,
)

_STATES: dict[str, State] = {
    "approved": "succeeded",
    "rejected": "failed",
    "withdrawn": "cancelled",
}
_DEFAULT_QUESTION = "Do you approve this Work?"


class Human(Provider):
    summary = "a question for a person"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"approve": "supported", "cancel": "supported"}

    def prepare(self, request: Request) -> Plan:
        if request.args in (("--help",), ("-h",)):
            raise Rejected("human has no options; give the question after --")
        question = " ".join(request.args).strip() or _DEFAULT_QUESTION
        return Plan(question, args=[question])

    def start(self, job: Job) -> Report:
        write_note(job.folder / "question.json", {"question": job.args[0], "time": now()})
        job.say(job.args[0])
        return self.observe(job)

    def observe(self, turn: Turn) -> Report:
        question, answer = turn.folder / "question.json", turn.folder / "decision.json"
        identity = Ref("RunRef", "human", f"{turn.execution_id}/{turn.number}")
        if note := read_note(answer):
            refs = [identity, Ref.of_file("human", answer)]
            return Report(_STATES[note["decision"]], note["decision"], refs)
        if question.exists():
            return Report(
                "active", "waiting for `agentrun execution approve` or `reject`", [identity]
            )
        return Report("unknown", "its question is not on record")

    def approve(self, turn: Turn, approved: bool, note: str) -> Report:
        decided = _decide(turn, "approved" if approved else "rejected", note)
        report = self.observe(turn)
        if not decided:
            raise Rejected(
                f"Execution {turn.execution_id} was already {report.detail}; ask again in a new one"
            )
        return report

    def question(self, turn: Turn) -> Question | None:
        if not (asked := read_note(turn.folder / "question.json")):
            return None
        answer = read_note(turn.folder / "decision.json") or {}
        return Question(
            text=asked["question"],
            asked=asked["time"],
            decision=answer.get("decision"),
            note=answer.get("note", ""),
            user=answer.get("user"),
            decided=answer.get("time"),
        )

    def cancel(self, turn: Turn) -> Report:
        _decide(turn, "withdrawn", "")
        return self.observe(turn)


def _decide(turn: Turn, decision: str, note: str) -> bool:
    record = {"decision": decision, "note": note, "user": _user(), "time": now()}
    if first := write_note(turn.folder / "decision.json", record, once=True):
        turn.say(f"{decision} by {record['user']}" + (f": {note}" if note else ""))
    return first


def _user() -> str:
    """The user's name from the user database, since anyone can set USER."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


@hookimpl
def agentrun_provider() -> Provider:
    return Human()
