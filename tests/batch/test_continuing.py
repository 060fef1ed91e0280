"""A batch that was killed or stopped is continued by the same command."""

import json
import random
import signal
import time

import pytest

from batch.office import HOLD, WRITE, statuses
from delegation.desk import CALL_MODEL, verdicts
from support.lab import wait_for


def receipts(office):
    """The tasks that have ended, as the delegations themselves tell."""
    found = (
        json.loads(path.read_text()) for path in office.state.glob("delegations/*/receipt.json")
    )
    return {each["message"].split("@")[1] for each in found if each["status"] != "interrupted"}


@pytest.mark.timeout(900)
def test_200_tasks_end_once_each_however_often_the_batch_is_killed(lab, office):
    ids, chance, base = [f"t{number}" for number in range(200)], random.Random(7), office.head()
    office.write(*ids)
    when_ended = {}
    for target in (1, 30, 31, 80, 140, 185):
        running = office.start()
        wait_for(lambda target=target: len(office.log()) >= target, f"{target} starts", 280)
        time.sleep(chance.random() * 0.3)
        running.kill()
        running.wait()
        office.commit(f"after-{target}")
        starts = office.starts()
        when_ended = {task: starts[task] for task in receipts(office)} | when_ended
    assert 150 < len(when_ended) < 200

    results = office.run()
    assert statuses(results) == dict.fromkeys(ids, "pass")
    assert {result["base"] for result in results.values()} == {base}
    starts = office.starts()
    assert {task: starts[task] for task in when_ended} == when_ended
    assert 200 < starts.total() <= 200 + 6 * 4
    assert len(list(office.state.glob("delegations/*"))) == 200
    assert len(list(office.state.glob("delegations/*/*/workspace"))) == 200
    outcomes = [each["projection"]["outcome"] for each in office.executions()]
    assert outcomes == ["succeeded"] * 200
    lab.expect_nothing_left()


def test_ctrl_c_writes_the_report_and_a_verdict_already_reached_stands(lab, office):
    office.charge(costUSD=0.25)
    agents = [office.agent("wrong", "touch stray"), office.agent("slow", f"{HOLD}; {WRITE}")]
    office.write("first", office.task("second", agents=agents, scope="result.txt"), "third")
    running = office.start("--jobs", "1")
    wait_for(lambda: "second slow" in office.log(), "the fallback")
    running.send_signal(signal.SIGINT)
    assert "the same command continues" in lab.finish(running).expect(130).stderr
    stopped = office.results()
    assert list(statuses(stopped).values()) == ["pass", "interrupted", "pending"]
    assert "The batch was stopped" in (office.out / "report.html").read_text()
    lab.expect_nothing_left()

    office.release()
    results = office.run("--jobs", "2")
    assert results["first"] == stopped["first"]
    assert verdicts(results["second"]) == [("failed", "scope"), ("pass", None)]
    assert sorted(office.log()) == sorted(
        ["first good", "second wrong", "second slow", "second slow", "third good"]
    )
    assert results["second"]["cost_usd"] == 0.5


def killed_in_the_third(office, *args):
    office.script("c", f"{HOLD}; {WRITE}")
    office.write(*"abcd")
    running = office.start("--jobs", "1", *args)
    office.wait_for_start("c")
    running.kill()
    running.wait()
    office.release()


def test_after_an_edit_only_the_tasks_that_changed_run_again(office):
    killed_in_the_third(office)
    office.write("new", "a", office.task("b", check="true"), "c")
    assert list(office.run()) == ["new", "a", "b", "c"]
    assert office.starts() == {"new": 1, "a": 1, "b": 2, "c": 2}


def test_restart_gives_the_unfinished_batch_up(office):
    killed_in_the_third(office)
    office.run("--restart")
    assert office.starts() == {"a": 2, "b": 2, "c": 2, "d": 1}


def test_the_budget_counts_what_was_spent_before_the_crash(office):
    office.charge(costUSD=1)
    killed_in_the_third(office, "--budget", "3")
    results = office.run("--jobs", "1", "--budget", "3", code=1)
    assert list(statuses(results).values()) == ["pass", "pass", "pass", "skipped"]


@pytest.mark.tool("curl")
def test_the_model_calls_of_a_killed_attempt_are_paid_for(lab, office):
    call = CALL_MODEL.replace("wanted-1", "claude-sonnet-4-5")
    office.write(
        office.task("a", agents=[office.agent("claude-sonnet-4-5", f"{call}; {HOLD}; {WRITE}")])
    )
    running = office.start()
    logs = lambda: office.state.glob("delegations/*/1/events.jsonl")  # noqa: E731
    wait_for(lambda: any('"model_call"' in log.read_text() for log in logs()), "the call")
    running.kill()
    running.wait()
    office.release()
    result = office.run()["a"]
    (last,) = result["attempt_costs_usd"]
    assert last > 0 and result["cost_usd"] == pytest.approx(2 * last)


@pytest.mark.tool("bwrap")
def test_a_full_disk_stops_the_batch_and_fails_no_task(lab, office):
    office.write(*"ab")
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(32 << 20), "--tmpfs", lab.home]
    done = lab.run(*office.args(), prefix=small).expect(1)
    assert "disk is full" in done.stderr
    assert statuses(office.results()) == {"a": "pending", "b": "pending"}


def test_lost_results_and_a_gc_meanwhile_repeat_nothing(lab, office):
    killed_in_the_third(office)
    first, second = office.state.glob("batches/*/results/*.json")
    first.unlink()
    second.write_text("{")
    lab.run("gc", "--older-than", "0s").expect(0)
    results = office.run()
    assert office.starts() == {"a": 1, "b": 1, "c": 2, "d": 1}
    assert "result.txt" in office.desk.apply(results["a"])


def test_a_task_that_is_cancelled_in_the_ledger_ends_and_the_others_go_on(lab, office):
    office.script("a", HOLD)
    office.write(*"ab")
    running = office.start("--jobs", "1")
    office.wait_for_start("a")
    (execution,) = office.executions()
    lab.run("execution", "cancel", execution["id"]).expect(0)
    lab.finish(running).expect(1)
    assert statuses(office.results()) == {"a": "interrupted", "b": "pass"}
