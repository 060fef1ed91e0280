"""A batch that waits for a quota, hands work on and follows up, on this machine and on a fleet."""

import json
import re
import signal

import pytest

from agentrun.testing.model_server import ModelServer
from batch.cluster import Cluster, Temporal
from batch.harness import WRITE, statuses
from delegation.harness import CALL_MODEL, regular, verdicts
from support.harness import KEY, wait_for

pytestmark = pytest.mark.tool("curl")
KEYS = {"ANTHROPIC_API_KEY": KEY}
#: It notes each start in the workspace, and then needs the model.
METERED = f'echo "$agent" >> starts.txt; {CALL_MODEL.replace("wanted-1", "metered")}; {WRITE}'


def quota(reset_s, times=1):
    return [{"fail": 429, "code": "insufficient_quota", "retry_after": reset_s, "times": times}]


def listed(cli, *command):
    return cli.run(*command).expect(0).stdout.split()


def test_a_short_quota_ends_no_task_and_the_work_before_it_is_kept(batch):
    agent = batch.agent("metered", METERED)
    batch.write(*(batch.task(id, agents=[agent]) for id in "abc"))
    with ModelServer(quota(2)) as model:
        flags = ("--base-url", model.url, "--jobs", "1", "--wait-for-quota", "600")
        results = batch.run(*flags, env=KEYS)
    assert set(statuses(results).values()) == {"pass"}
    assert verdicts(results["a"]) == [("unavailable", "quota"), ("pass", None)]
    assert batch.delegation.apply(results["a"])["starts.txt"] == regular(b"metered\nmetered\n")
    assert batch.starts() == {"a": 2, "b": 1, "c": 1}
    assert [each["projection"]["outcome"] for each in batch.executions()] == ["succeeded"] * 3


def test_other_tasks_run_during_a_wait_which_is_shown_and_survives_a_stop(cli, batch):
    agent = batch.agent("metered", METERED)
    batch.write(*(batch.task(id, agents=[agent]) for id in "ab"), "free")
    with ModelServer(quota(3000)) as model:
        flags = ("--base-url", model.url, "--jobs", "1", "--wait-for-quota", "3600")
        for _ in range(2):
            with open(log := cli.root / "stderr", "wb") as stderr:
                process = batch.start(*flags, env=KEYS, stderr=stderr)
            wait_for(lambda: "waiting for the quota of claude:metered" in log.read_text(), "it")
            wait_for(lambda: '"free"' in (cli.root / "stdout").read_text(), "the free task")
            wait_for(lambda: "waiting" in listed(cli, "show"), "the list to say so")
            id = re.search(r"\[batch\] (\w+)", log.read_text())[1]
            assert "waiting" in listed(cli, "runs", id)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130
            assert log.read_text().count("waiting for the quota") == 1
    results = batch.results()
    assert not (results["a"]["ended"] or results["b"]["ended"]) and results["free"]["ended"]
    assert "waiting for the quota" in results["b"]["reason"]
    assert batch.starts() == {"a": 1, "free": 1}
    assert "waiting" not in listed(cli, "show")
    details = [each["dispatches"][-1]["detail"] for each in batch.executions()]
    assert any("while waiting for the quota of claude:metered" in each for each in details)


def test_a_task_can_follow_up_on_a_delegation(batch):
    batch.write(batch.task("first", scope=["*.txt"]))
    first = batch.run()["first"]
    batch.script("more", "echo more >> result.txt")
    batch.write({"id": "more", "continue": first["id"], "prompt": "Do @more@"})
    more = batch.run()["more"]
    assert batch.delegation.apply(more)["result.txt"] == regular(b"first\nmore\n")
    assert (more["continues"], more["scope"]) == (first["id"], ["*.txt"])


@pytest.mark.tool("temporal")
def test_a_fleet_hands_on_waits_and_follows_up(cli, batch, tmp_path):
    agents = [batch.agent(name, METERED) for name in ("metered", "second")]
    batch.write(batch.task("a", agents=agents, handoff=True, wait_for_quota=600))
    with Temporal(tmp_path) as temporal, ModelServer(quota(8, times=2)) as model:
        cluster = Cluster(batch, temporal)
        cluster.worker("one", env=KEYS)
        result = batch.run(*cluster.flags("--base-url", model.url))["a"]
        batch.script("more", "echo more >> starts.txt")
        batch.write({"id": "more", "continue": result["id"], "prompt": "Do @more@"})
        more = batch.run(*cluster.flags("--base-url", model.url))["more"]
    assert [attempt["started_from"] for attempt in result["attempts"]] == [None, 1, 2]
    assert verdicts(result) == [("unavailable", "quota")] * 2 + [("pass", None)]
    assert batch.delegation.apply(more)["starts.txt"] == regular(
        b"metered\nsecond\nmetered\nmore\n"
    )
    run_id = more["attempts"][0]["run_ids"][0]
    lines = cli.run("log", run_id, "--format", "jsonl").expect(0).stdout.splitlines()
    assert any("| Asked: Do @a@" in each.get("text", "") for each in map(json.loads, lines))
