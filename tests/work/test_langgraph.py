import json
import re
import shutil
from pathlib import Path

import pytest

from agentrun.errors import Rejected
from agentrun.work import Projection
from work.driving import artifact, dump, kill_runner, log, settled, until

WAITING = Projection("active", None, True, "observed")


@pytest.fixture(autouse=True)
def graphs(project):
    shutil.copy(Path(__file__).with_name("graphs.py"), project)


def trail(execution):
    return json.loads(artifact(execution, "state.json").read_text())["trail"]


def test_a_new_process_continues_an_interrupted_graph_as_the_same_execution(ledger, work):
    args = ["graphs.py:review", "--input", '{"trail": ["private-input"]}']
    paused = settled(ledger, ledger.start(work, "langgraph", args))
    assert paused.projection == WAITING
    assert "Publish the notes?" in log(ledger, paused)
    with pytest.raises(Rejected, match="waits for an answer"):
        ledger.resume(paused.id)

    ended = settled(ledger, ledger.resume(paused.id, ["--value", "false"], cwd="/"))
    assert ledger.show(work).executions == (ended,)
    assert ended.projection == Projection("terminal", "succeeded", False, "observed")
    first, second = (dispatch.runner_pid for dispatch in ended.dispatches)
    assert first != second
    assert trail(ended) == ["private-input", first, False, second]
    assert [ref.type for ref in ended.refs].count("SessionRef") == 1
    assert not re.search("_the_|Publish|private-input", dump(ledger))


def test_a_graph_goes_on_from_its_checkpoint_after_a_crash_and_after_a_failure(ledger, work):
    Path("hold").touch()
    execution = ledger.start(work, "langgraph", ["graphs:mail"])
    until(lambda: "sending" in log(ledger, execution))
    assert kill_runner(ledger, execution).projection == Projection(
        "unknown", None, True, "unreachable"
    )
    Path("hold").rename("outage")
    failed = settled(ledger, ledger.resume(execution.id))
    assert failed.projection == Projection("terminal", "failed", True, "observed")
    assert "the mail server is down" in log(ledger, execution)
    Path("outage").unlink()
    ended = settled(ledger, ledger.resume(execution.id))
    assert trail(ended) == [execution.latest.runner_pid, ended.latest.runner_pid]


def test_each_of_several_interrupts_is_answered_by_its_id(ledger, work):
    paused = settled(ledger, ledger.start(work, "langgraph", ["graphs.py:both"]))
    one, other = re.findall(r"interrupt (\w+):", log(ledger, paused))
    with pytest.raises(Rejected, match="name one with --interrupt"):
        ledger.resume(paused.id, ["yes"])
    answer = ["yes", "--interrupt", other]
    paused = settled(ledger, ledger.resume(paused.id, answer, key="k"))
    assert ledger.resume(paused.id, answer, key="k") == paused  # though that one waits no more
    assert paused.projection == WAITING
    assert log(ledger, paused).splitlines()[-1].startswith(f"interrupt {one}")
    assert sorted(trail(settled(ledger, ledger.resume(paused.id, ["no"])))) == ["no", "yes"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "required: GRAPH"),
        (["graphs.py"], "names no graph"),
        (["missing.py:graph"], "does not exist"),
        (["graphs.py:mail", "--input", "{"], "not valid JSON"),
        (["graphs.py:mail", "--input", "null"], "is null"),
    ],
)
def test_bad_args_are_rejected(ledger, work, args, message):
    with pytest.raises(Rejected, match=message):
        ledger.start(work, "langgraph", args)
