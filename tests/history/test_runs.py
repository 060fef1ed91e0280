"""`agentrun runs` and `log` on what the other commands record, while they run and afterwards."""

import json
import os
import shutil

import pytest

from agentrun.history.batches import BatchRecord
from batch.harness import HOLD, WRITE, BatchHarness
from delegation.harness import CALL_MODEL, DelegationHarness, receipt_of
from history.sample import fix, write_transcript
from support.fakes import INIT, RUN, emit, fake_claude
from support.harness import wait_for
from support.programs import ROOT
from support.terminal import Terminal

MODEL = "claude-sonnet-4-5"


def listed(cli, *args):
    return json.loads(cli.run("runs", "--json", *args).expect(0).stdout)


def fields(items, *names):
    return [tuple(item[name] for name in names) for item in items]


def headings(text):
    """What agentrun says in the first column, up to the first of its facts."""
    return [line.partition(" · ")[0] for line in text.splitlines() if line[:1].isalpha()]


def test_an_empty_history_is_no_error_and_creates_nothing(cli, state):
    assert listed(cli) == [] and cli.run("runs").expect(0).stdout == ""
    assert "no run is recorded yet" in cli.run("log").expect(2).stderr and not state.exists()


@pytest.mark.tool("curl")
def test_a_run_is_listed_with_its_cost_while_it_runs_and_after_a_kill(cli):
    fake_claude(cli, emit(INIT), CALL_MODEL.replace("wanted-1", MODEL), "touch called; sleep 600")
    process = cli.start(*RUN)
    wait_for((cli.cwd / "called").exists, "the model call")
    (running,) = wait_for(lambda: [each for each in listed(cli) if each["cost_usd"]], "a cost")
    assert fields([running], "kind", "status", "title") == [("run", "running", "Go.")]
    process.kill()
    process.wait()
    assert fields(listed(cli), "id", "status", "cost_usd") == [
        (running["id"], "killed", running["cost_usd"])
    ]


def test_a_delegation_s_log_has_its_attempts_repairs_and_checks_in_order(cli, state):
    cli.repo()
    delegation = DelegationHarness(cli)
    agent = delegation.agent("[ -e first ] && touch second; touch first")
    checks = ("--setup", "true", "--check", "echo lacking; test -e second", "--repair", "1")
    receipt = receipt_of(cli.run(*delegation.args("--agent", "codex", *agent, *checks)).expect(0))
    id, (first, second) = receipt["id"], receipt["attempts"][1]["run_ids"]

    assert fields(listed(cli), "kind", "id", "status", "agents") == [
        ("delegation", id, "pass", ["codex", "claude:agent1"])
    ]
    assert fields(listed(cli, id[:5]), "id", "delegation") == [(first, id), (second, id)]
    text = cli.run("log").expect(0).stdout
    assert [each for each in headings(text) if not each.startswith("proof")] == [
        *(f"delegation {id}", "attempt 1", "attempt unavailable", "attempt 2", "setup ok"),
        *(f"run {first}", "run finished", "check failed", "repair 1", "run finished", "check ok"),
        *("attempt pass", "delegation pass"),
    ]
    assert "      ┆ lacking\n" in text

    page = cli.run("log", f"agentrun/{id}", "--format", "html").expect(0).stdout
    assert page.index(first) < page.index("<pre>lacking") < page.index("Repair 1")
    lines = map(json.loads, cli.run("log", id, "--format", "jsonl").expect(0).stdout.splitlines())
    assert [line["run_id"] for line in lines if line["type"] == "transcript"] == [first, second]
    assert f"name one of {first}, {second}" in cli.run("log", "--format", "atif").expect(2).stderr

    (state / f"transcripts/{first}.jsonl").unlink()
    assert f"no transcript of the run {first}" in cli.run("log", id).expect(0).stdout
    shutil.rmtree(state / "delegations")
    assert fields(listed(cli), "id") == [(second,)]


def test_follow_goes_on_through_a_delegation_s_later_attempts(cli):
    cli.repo()
    delegation = DelegationHarness(cli)
    held = f"touch {cli.root}/started; until [ -e {cli.root}/go ]; do sleep 0.05; done; false"
    process = cli.start(*delegation.args(*delegation.agent(held), *delegation.agent("touch new")))
    wait_for((cli.root / "started").exists, "the first agent")
    with Terminal(cli, "log", "-f") as terminal:
        terminal.wait_for("attempt 1", "Do the task.")
        cli.write("go", "")
        receipt = receipt_of(cli.finish(process).expect(0))
        assert terminal.finish() == 0
        found = headings("\n".join(terminal.rows))
    runs = [f"run {each['run_ids'][0]}" for each in receipt["attempts"]]
    assert [each for each in found[1:] if not each.startswith("proof")] == [
        *("attempt 1", runs[0], "run failed", "attempt failed"),
        *("attempt 2", runs[1], "run finished", "attempt pass", "delegation pass"),
    ]


def test_a_batch_is_one_line_while_it_runs_after_a_kill_and_at_its_end(cli):
    batch = BatchHarness(cli)
    batch.charge(costUSD=0.5)
    batch.script("b", f"{HOLD}; {WRITE}")
    batch.write("a", "b", batch.task("c", check="false"))
    process = batch.start("--jobs", "1")
    batch.wait_for_start("b")
    wait_for(lambda: list(batch.state.glob("batch-history/*/batch.json")), "its first report")
    names = ("kind", "status", "tasks", "passed", "cost_usd")
    items = listed(cli)
    assert fields(items, *names) == [("batch", "running", 3, 1, 0.5)]
    id = items[0]["id"]
    assert fields(listed(cli, id), "task", "status") == [("a", "pass"), ("b", "running")]
    wait_for(lambda: "run running" in cli.run("log").stdout, "the transcript")

    process.kill()
    wait_for(lambda: not cli.processes(), "the agent to end")
    assert fields(listed(cli), *names) == [("batch", "killed", 3, 1, 0.5)]
    assert headings(cli.run("log").expect(0).stdout)[-2:] == ["run killed", "delegation killed"]

    batch.release()
    results = batch.run("--jobs", "1", code=1)
    assert fields(listed(cli), "id", *names) == [(id, "batch", "failed", 3, 2, 1.5)]
    assert cli.run("runs").expect(0).stdout.endswith("tasks.jsonl: 2 of 3 passed\n")
    assert f"report is {batch.out}/report.html" in cli.run("log", id).expect(2).stderr
    assert (batch.out / "report.html").read_text().count('<details class="run">') == 3
    continued = headings(cli.run("log", results["b"]["id"]).expect(0).stdout)
    assert [each for each in continued if "attempt" in each or "killed" in each] == [
        *("earlier attempt", "run killed", "attempt interrupted", "attempt 1", "attempt pass")
    ]


def test_a_narrow_table_drops_columns_and_what_is_damaged_is_still_listed(cli, state):
    for day in (2, 1, 3):
        write_transcript(state, f"{day}" * 16, fix(), started=f"2020-03-0{day}T12:00:00.000Z")
    cli.write(state / "delegations/broken/receipt.json", "{")
    assert fields(listed(cli, "--last", "3"), "id", "status") == [
        *(("2" * 16, "finished"), ("3" * 16, "finished"), ("broken", "unreadable"))
    ]
    with Terminal(cli, "runs", columns=60) as terminal:
        assert terminal.finish() == 0
        assert terminal.rows[:2] == [
            "ID            STATUS       COST  TITLE",
            "111111111111  finished    $0.25  shop: Replace utcnow()",
        ]


def test_a_batch_record_of_format_1_is_read_and_outlives_its_delegations(cli, state):
    old = cli.write(state / "batch-history/5c1e0b7d92af/batch.json", "")
    shutil.copyfile(ROOT / "fixtures/batch-history/format-1.json", old)
    assert fields(listed(cli), "status", "title", "passed", "cost_usd", "duration_ms") == [
        ("failed", "upkeep.toml", 1, 0.75, 600_000)
    ]
    os.utime(old, (0, 0))
    member = cli.folder(state / "delegations/89e717362f25")
    for kept in (True, False):
        with BatchRecord("another", {"AGENTRUN_STATE_DIR": str(state)}).held():
            assert old.exists() == kept
        shutil.rmtree(member, ignore_errors=True)
