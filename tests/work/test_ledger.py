"""Works, keys, refs and dispatches, through the Python API."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrun.errors import Rejected
from agentrun.plugin.provider import write_note
from agentrun.work import Plan, Projection, Ref, Report, providers
from agentrun.work.storage.store import LEDGER_FILE
from work.driving import ACTIVE, UNKNOWN, dump, log, settled

pytestmark = pytest.mark.usefixtures("puppets")

SESSION = Ref("SessionRef", "puppet", "s-1")


def run(ledger, work, *report, **options):
    return ledger.start_here(work, "puppet", lambda job: Report(*report), **options)


def remotely(ledger, execution, order):
    write_note(ledger.turn(execution).folder / "remote", order)


def types(ledger, work):
    return [event.type for event in ledger.events(work)]


def test_no_outcome_closes_a_work_and_only_the_host_does(ledger, work):
    run(ledger, work, "succeeded", "", [SESSION])
    assert ledger.show(work).state == "open"
    assert ledger.complete(work).state == ledger.complete(work).state == "completed"
    assert ledger.reopen(work).state == "open"
    assert [(event.type, event.actor) for event in ledger.events(work)] == [
        ("WorkCreated", "host"),
        ("ExecutionCreated", "host"),
        ("DispatchRequested", "host"),
        ("Started", "provider:puppet"),
        ("NativeRefDiscovered", "provider:puppet"),
        ("Completed", "provider:puppet"),
        ("WorkCompleted", "host"),
        ("WorkReopened", "host"),
    ]


def test_a_resume_is_the_same_execution_and_keeps_the_first_result(ledger, work):
    first = run(ledger, work, "failed", "exit 1", [SESSION], True)
    second = ledger.resume_here(first.id, lambda job: Report("succeeded", "", job.refs))
    assert second.id == first.id == ledger.find_session("puppet", "s-1").id
    assert second.dispatches[0] == first.latest
    assert second.projection.outcome == "succeeded"
    assert second.refs == (SESSION,)


def test_of_racing_resumes_one_runs(ledger, work):
    execution, ran = run(ledger, work, "failed", "", [], True), []

    def resume(_):
        try:
            ledger.resume_here(execution.id, lambda job: ran.append(1) or Report("succeeded"))
        except Rejected:
            return "rejected"

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(resume, range(8))).count("rejected") == 7
    assert ran == [1]


def test_a_key_gives_the_same_execution_even_on_a_completed_work(ledger, work):
    first = run(ledger, work, "failed", key="k", request=["a"])
    ledger.complete(work)
    before = dump(ledger)
    assert run(ledger, work, "succeeded", key="k", request=["a"]) == first
    assert dump(ledger) == before


@pytest.mark.parametrize(
    ("state", "again"),
    [("unknown", True), ("cancelled", True), ("failed", False), ("succeeded", False)],
)
def test_a_rerun_repeats_only_what_was_interrupted(ledger, work, state, again):
    first = run(ledger, work, state, key="k")
    assert len(run(ledger, work, "succeeded", key="k").dispatches) == 1
    second = run(ledger, work, "succeeded", key="k", rerun=True)
    assert second.id == first.id
    assert [d.kind for d in second.dispatches] == ["start", "rerun"][: 1 + again]
    assert second.dispatches[0].projection == first.projection


REFUSALS = {
    "unknown Work": lambda ledger, work, e: ledger.complete("w-none"),
    "unknown Execution": lambda ledger, work, e: ledger.cancel(work),
    "ambiguous": lambda ledger, work, e: ledger.start("w", "puppet"),
    "id is blank": lambda ledger, work, e: ledger.show(" "),
    "did you mean 'human'": lambda ledger, work, e: ledger.start(work, "humans"),
    "is broken": lambda ledger, work, e: ledger.start(work, "broken"),
    "provider API 99": lambda ledger, work, e: ledger.start(work, "future"),
    "approve is unsupported": lambda ledger, work, e: ledger.approve(e),
    "pause is unsupported": lambda ledger, work, e: ledger.call(e, "pause"),
    "stream is unsupported": lambda ledger, work, e: list(ledger.logs(e, follow=True)),
    "not resumable": lambda ledger, work, e: ledger.resume(e),
    "already ended": lambda ledger, work, e: ledger.cancel(e),
    "has already ended": lambda ledger, work, e: ledger.abandon(e),
    "conflict: the key 'k'": lambda ledger, work, e: ledger.start(work, "puppet", ["x"], key="k"),
    "another objective": lambda ledger, work, e: ledger.create("Third", key="done"),
    "reopen it": lambda ledger, work, e: ledger.start(ledger.works()[1].id, "puppet"),
    "needs the key": lambda ledger, work, e: ledger.start(work, "puppet", rerun=True),
    "list of strings": lambda ledger, work, e: ledger.start(work, "puppet", "succeeded"),
    "does not exist": lambda ledger, work, e: ledger.start(work, "puppet", cwd="nowhere"),
    "objective is blank": lambda ledger, work, e: ledger.create("\n"),
    "limit of 16384": lambda ledger, work, e: ledger.create("x" * 16_385),
    "not UTF-8": lambda ledger, work, e: ledger.create("caf\udce9"),
    "limit of 256": lambda ledger, work, e: Ref("RunRef", "p", "1", None, {"k": "x" * 257}),
    "17 entries": lambda ledger, work, e: Ref("RunRef", "p", "1", None, dict.fromkeys(range(17))),
    "give a string": lambda ledger, work, e: Ref("RunRef", "p", "1", None, {"k": {"a": "b"}}),
    "name that Work": lambda ledger, work, e: ledger.attach(
        ledger.works()[1].id, SESSION, execution_id=e
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_request_is_explained_and_changes_nothing(ledger, work, message):
    execution = run(ledger, work, "succeeded", key="k")
    ledger.complete(ledger.create("Other", key="done").id)
    before = dump(ledger)
    with pytest.raises(Rejected, match=message):
        REFUSALS[message](ledger, work, execution.id)
    assert dump(ledger) == before


@pytest.mark.parametrize("order", ["raise", "exit", "nothing", "hang"])
def test_a_provider_that_cannot_be_asked_gives_unknown_and_no_outcome(ledger, work, order):
    execution = run(ledger, work, "active")
    remotely(ledger, execution, order)
    assert ledger.observe(execution.id).projection == UNKNOWN
    assert "hunter2" not in dump(ledger)
    remotely(ledger, execution, "succeeded")
    assert ledger.observe(execution.id).projection.outcome == "succeeded"


def test_an_execution_whose_provider_was_uninstalled_is_unknown(ledger, work, monkeypatch):
    execution = run(ledger, work, "active")
    monkeypatch.delenv("AGENTRUN_PLUGIN_PATH")
    monkeypatch.setattr("sys.path", [])
    assert ledger.observe(execution.id).projection == UNKNOWN
    assert ledger.abandon(execution.id).projection == Projection(
        "terminal", "cancelled", False, "unreachable"
    )


def test_only_a_material_change_is_an_event(ledger, work):
    execution = run(ledger, work, "active", "queued")
    for order in ("active", "active", "unknown", "unknown", "active"):
        remotely(ledger, execution, order)
        ledger.observe(execution.id)
    assert types(ledger, work)[3:] == ["Started", "Observed", "Observed"]
    assert ledger.observe(execution.id).projection == ACTIVE


def test_what_cannot_be_reached_is_not_called_cancelled(ledger, work):
    execution = run(ledger, work, "unknown")
    with pytest.raises(Rejected, match="abandon"):
        ledger.cancel(execution.id)
    remotely(ledger, execution, "active")
    assert ledger.observe(execution.id).projection == ACTIVE
    with pytest.raises(Rejected, match="cancel it instead"):
        ledger.abandon(execution.id)


def test_a_request_to_cancel_remains_after_its_timeout(ledger, work):
    def body(job):
        assert ledger.cancel(job.execution_id, timeout=0).projection == ACTIVE
        assert job.cancelled.wait(60)
        write_note(job.folder / "remote", "active")
        return Report("active")

    execution = ledger.start_here(work, "puppet", body)
    assert ledger.observe(execution.id).projection.outcome == "cancelled"


@pytest.mark.parametrize(
    ("order", "outcome"), [("reject", "failed"), ("raise", None), ("exit", None), ("nothing", None)]
)
def test_a_providers_crash_is_no_outcome_and_stays_out_of_the_ledger(ledger, work, order, outcome):
    execution = settled(ledger, ledger.start(work, "puppet", [order]))
    assert execution.projection.outcome == outcome
    assert execution.projection.phase != "active"
    assert "hunter2" not in dump(ledger)
    assert ("hunter2" in log(ledger, execution)) == (order in ("reject", "raise"))


def test_a_declared_operation_reaches_the_provider(ledger, work):
    execution = run(ledger, work, "active")
    remotely(ledger, execution, "active")
    ledger.call(execution.id, "send_input", ["hello"])
    assert log(ledger, execution) == "send_input hello\n"


def test_a_broken_provider_breaks_only_itself():
    found = {provider.name: provider for provider in providers()}
    assert "is broken" in found["broken"].error
    assert found["puppet"].source == "agentrun-puppet 1.0"
    assert found["puppet"].capabilities["cancel"] == "emulated"
    assert found["puppet"].capabilities["retry"] == "unsupported"


def test_a_label_or_a_detail_cannot_contain_a_transcript(ledger, work):
    latest = run(ledger, work, "failed", "line\n" * 999, plan=Plan("\x1b[2J" * 999)).latest
    assert len(latest.label) == len(latest.detail) == 200
    assert (latest.label + latest.detail).isprintable()


@pytest.mark.parametrize("name", ["caf\udce9", "é" * 3000])
def test_any_folder_has_a_ref(ledger, work, name):
    ledger.attach(work, ref := Ref.of_folder("host", f"/{name}"))
    assert ledger.show(work).attachments[0].ref == ref


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET actor = 'x'",
        "DELETE FROM events",
        "UPDATE dispatches SET outcome = 'succeeded'",
        "DELETE FROM dispatches",
        "UPDATE refs SET native_id = 'x'",
    ],
)
def test_the_database_refuses_to_rewrite_history(ledger, work, statement):
    run(ledger, work, "failed", "", [SESSION])
    db = sqlite3.connect(ledger.state_dir / LEDGER_FILE)
    with pytest.raises(sqlite3.IntegrityError, match="cannot be changed"):
        db.execute(statement)
    db.close()


def test_the_state_dir_is_its_owners_alone(ledger):
    assert ledger.state_dir.stat().st_mode & 0o777 == 0o700
