"""A batch that was killed or stopped is continued by the same command."""

import json
import random
import signal
import time

import pytest

from batch.harness import HOLD, WRITE, statuses
from delegation.harness import CALL_MODEL, verdicts
from support.harness import wait_for


def receipts(batch):
    """The tasks that have ended, according to their receipts."""
    found = (
        json.loads(path.read_text()) for path in batch.state.glob("delegations/*/receipt.json")
    )
    return {each["message"].split("@")[1] for each in found if each["status"] != "interrupted"}


@pytest.mark.timeout(900)
def test_200_tasks_end_once_each_however_often_the_batch_is_killed(cli, batch):
    ids, chance, base = [f"t{number}" for number in range(200)], random.Random(7), batch.head()
    batch.write(*ids)
    when_ended = {}
    for target in (1, 30, 31, 80, 140, 185):
        running = batch.start()
        wait_for(lambda target=target: len(batch.log()) >= target, f"{target} starts", 280)
        time.sleep(chance.random() * 0.3)
        running.kill()
        running.wait()
        batch.commit(f"after-{target}")
        starts = batch.starts()
        when_ended = {task: starts[task] for task in receipts(batch)} | when_ended
    assert 150 < len(when_ended) < 200

    results = batch.run()
    assert statuses(results) == dict.fromkeys(ids, "pass")
    assert {result["base"] for result in results.values()} == {base}
    starts = batch.starts()
    assert {task: starts[task] for task in when_ended} == when_ended
    assert 200 < starts.total() <= 200 + 6 * 4
    assert len(list(batch.state.glob("delegations/*"))) == 200
    assert len(list(batch.state.glob("delegations/*/*/workspace"))) == 200
    outcomes = [each["projection"]["outcome"] for each in batch.executions()]
    assert outcomes == ["succeeded"] * 200
    cli.expect_nothing_left()


def test_ctrl_c_writes_the_report_and_a_verdict_already_reached_stands(cli, batch):
    batch.charge(costUSD=0.25)
    agents = [batch.agent("wrong", "touch stray"), batch.agent("slow", f"{HOLD}; {WRITE}")]
    batch.write("first", batch.task("second", agents=agents, scope="result.txt"), "third")
    running = batch.start("--jobs", "1")
    wait_for(lambda: "second slow" in batch.log(), "the fallback")
    running.send_signal(signal.SIGINT)
    assert "the same command continues" in cli.finish(running).expect(130).stderr
    stopped = batch.results()
    assert list(statuses(stopped).values()) == ["pass", "interrupted", "pending"]
    assert "The batch was stopped" in (batch.out / "report.html").read_text()
    cli.expect_nothing_left()

    batch.release()
    results = batch.run("--jobs", "2")
    assert results["first"] == stopped["first"]
    assert verdicts(results["second"]) == [("failed", "scope"), ("pass", None)]
    assert sorted(batch.log()) == sorted(
        ["first good", "second wrong", "second slow", "second slow", "third good"]
    )
    assert results["second"]["cost_usd"] == 0.5


def killed_in_the_third(batch, *args):
    batch.script("c", f"{HOLD}; {WRITE}")
    batch.write(*"abcd")
    running = batch.start("--jobs", "1", *args)
    batch.wait_for_start("c")
    running.kill()
    running.wait()
    batch.release()


def test_after_an_edit_only_the_tasks_that_changed_run_again(batch):
    killed_in_the_third(batch)
    batch.write("new", "a", batch.task("b", check="true"), "c")
    assert list(batch.run()) == ["new", "a", "b", "c"]
    assert batch.starts() == {"new": 1, "a": 1, "b": 2, "c": 2}


def test_restart_gives_the_unfinished_batch_up(batch):
    killed_in_the_third(batch)
    batch.run("--restart")
    assert batch.starts() == {"a": 2, "b": 2, "c": 2, "d": 1}


def test_the_budget_counts_what_was_spent_before_the_crash(batch):
    batch.charge(costUSD=1)
    killed_in_the_third(batch, "--budget", "3")
    results = batch.run("--jobs", "1", "--budget", "3", code=1)
    assert list(statuses(results).values()) == ["pass", "pass", "pass", "skipped"]


@pytest.mark.tool("curl")
def test_the_model_calls_of_a_killed_attempt_are_paid_for(cli, batch):
    call = CALL_MODEL.replace("wanted-1", "claude-sonnet-4-5")
    batch.write(
        batch.task("a", agents=[batch.agent("claude-sonnet-4-5", f"{call}; {HOLD}; {WRITE}")])
    )
    running = batch.start()
    logs = lambda: batch.state.glob("delegations/*/1/events.jsonl")  # noqa: E731
    wait_for(lambda: any('"model_call"' in log.read_text() for log in logs()), "the call")
    running.kill()
    running.wait()
    batch.release()
    result = batch.run()["a"]
    (last,) = result["attempt_costs_usd"]
    assert last > 0 and result["cost_usd"] == pytest.approx(2 * last)


@pytest.mark.tool("bwrap")
def test_a_full_disk_stops_the_batch_and_fails_no_task(cli, batch):
    batch.write(*"ab")
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(32 << 20), "--tmpfs", cli.home]
    done = cli.run(*batch.args(), prefix=small).expect(1)
    assert "disk is full" in done.stderr
    assert statuses(batch.results()) == {"a": "pending", "b": "pending"}


def test_lost_results_and_a_gc_meanwhile_repeat_nothing(cli, batch):
    killed_in_the_third(batch)
    first, second = batch.state.glob("batches/*/results/*.json")
    first.unlink()
    second.write_text("{")
    cli.run("gc", "--older-than", "0s").expect(0)
    results = batch.run()
    assert batch.starts() == {"a": 1, "b": 1, "c": 2, "d": 1}
    assert "result.txt" in batch.delegation.apply(results["a"])


def test_a_task_that_is_cancelled_in_the_ledger_ends_and_the_others_go_on(cli, batch):
    batch.script("a", HOLD)
    batch.write(*"ab")
    running = batch.start("--jobs", "1")
    batch.wait_for_start("a")
    (execution,) = batch.executions()
    cli.run("execution", "cancel", execution["id"]).expect(0)
    cli.finish(running).expect(1)
    assert statuses(batch.results()) == {"a": "interrupted", "b": "pass"}
