"""State that a release wrote is continued by this version. record.py made the recordings."""

import asyncio
import base64
import json
import sys

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from agentrun.batch.fleet.workflow import Delegation
from batch.cluster import Temporal
from compatibility.machine import BATCH, DELEGATE, RELEASES, START_AGENT, Machine, json_lines

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace"),
    pytest.mark.tool("bwrap"),
]


def each_release_with(scenario):
    archives = RELEASES.glob(f"*/{scenario}.tar.gz")
    return pytest.mark.parametrize("release", sorted(path.parent.name for path in archives))


@pytest.fixture
def machine(cli):
    machine = Machine(cli)
    yield machine
    machine.kill_all()


def contains(new, old):
    """Whether `new` has every field of `old`, at any depth. A later version may add fields."""
    if isinstance(old, dict):
        return all(name in new and contains(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


@each_release_with("unfinished_batch")
def test_an_unfinished_batch_is_continued_and_no_ended_task_runs_again(cli, machine, release):
    ended = machine.restore(release, "unfinished_batch")["results"]
    assert [each["task"] for each in ended] == ["inline", "from-file", "idle", "stray"]
    cli.git("commit", "--allow-empty", "-m", "Made after the batch began")

    machine.run(*BATCH, "--env", "API_TOKEN=rotated-2", code=1)

    assert machine.started_tasks() == ["held", "six", "last"]
    assert all("LEVEL=2 API_TOKEN=rotated-2" in line for line in machine.starts())
    results = json_lines((cli.root / "out/results.jsonl").read_text())
    assert contains(results[:4], ended)
    assert [each["status"] for each in results[4:]] == ["pass"] * 3
    assert {each["base"] for each in results} == {ended[0]["base"]}
    (work,) = json.loads(machine.run("work", "list", "--json").stdout)
    assert len(machine.executions(work["id"])) == 7


@each_release_with("keyed_delegation")
def test_a_key_returns_the_same_receipt_and_starts_nothing(cli, machine, release):
    recorded = machine.restore(release, "keyed_delegation")
    work, receipt = recorded["work"], recorded["receipt"]
    before = machine.executions(work)

    again = json_lines(machine.run(*DELEGATE, "--work", work).stdout)[-1]

    assert contains(again | {"time": None}, receipt | {"time": None})
    assert machine.starts() == [] and machine.executions(work) == before
    branch = machine.run("apply", receipt["id"]).stdout.strip()
    assert cli.git("show", f"{branch}:result.txt") == "keyed\n"


@each_release_with("agent_execution")
def test_an_agent_execution_keeps_its_key_and_resumes_with_its_options(cli, machine, release):
    recorded = machine.restore(release, "agent_execution")
    work, execution = recorded["work"], recorded["execution"]
    assert machine.run("work", "start", work, *START_AGENT).stdout.strip() == execution

    more = ("--prompt", "Do @two@", "--env", "LEVEL=2", "--env", "API_TOKEN=rotated-2")
    machine.run("execution", "resume", execution, "--", *more)
    machine.run("execution", "wait", execution)

    (start,) = machine.starts()
    assert start.startswith("two LEVEL=2 API_TOKEN=rotated-2 ")
    for words in ("--model claude-sonnet-4-6", "--effort high", "--resume fake-session"):
        assert words in start
    assert (cli.root / "turns").read_text() == "one\ntwo\n"
    assert [len(each["dispatches"]) for each in machine.executions(work)] == [2]


@each_release_with("fleet_task")
def test_a_workflow_history_replays(machine, release):
    history = WorkflowHistory.from_json("id", machine.restore(release, "fleet_task")["history"])
    replayer = Replayer(workflows=[Delegation], workflow_runner=UnsandboxedWorkflowRunner())
    assert asyncio.run(replayer.replay_workflow(history)).replay_failure is None


@pytest.mark.tool("temporal")
@each_release_with("fleet_task")
def test_a_worker_runs_a_task_that_the_release_submitted(cli, machine, release):
    events = machine.restore(release, "fleet_task")["history"]["events"]
    started = events[0]["workflowExecutionStartedEventAttributes"]
    (released_result,) = payload(events[-1]["workflowExecutionCompletedEventAttributes"]["result"])
    workflow = (started["workflowType"]["name"], payload(started["input"]))

    with Temporal(cli.folder("temporal")) as temporal:
        server = ("--temporal", temporal.address, "--task-queue", "recorded")
        machine.start("worker", *server, stderr=None)
        (result,) = temporal.ask(
            lambda client: client.execute_workflow(*workflow, id="again", task_queue="recorded")
        )

    assert result.keys() >= released_result.keys() and result["verdict"] == "pass"
    (start,) = machine.starts()
    assert start.startswith("shipped LEVEL=2 ") and "--effort high" in start


def payload(field):
    (encoded,) = field["payloads"]
    return json.loads(base64.b64decode(encoded["data"]))
