"""Each fixture gives its events when replayed, and holds nothing of the machine that made it."""

import re
from dataclasses import replace

import pytest

from agentrun.testing import fake_cli, fixtures_in, replay
from agentrun.testing.playback import without_times
from support.clis import REAL, RUNTIMES
from support.programs import ROOT
from support.stream import check_event

FIXTURES = {
    f"{name}/{fixture.scenario}": (runtime, fixture)
    for name, runtime in RUNTIMES.items()
    for fixture in fixtures_in(ROOT / "fixtures" / name)
}
#: These CLIs call an answer that was cut off a success. Only the gateway knows better.
MISREPORTED = {"gemini/cut-off", "kimi/cut-off", "copilot/cut-off", "qwen/cut-off"}
PRIVATE = re.compile(
    r"""
      sk-[\w-]{8} | AIza[\w-]{8} | eyJ[\w-]{8} | Bearer\ \w | agentrun-[0-9a-f]{8}
    | [/-](root|Users|work|workspace|builds)[/-] | /home/(?!agent\b) | /run/agentrun | \.tools/
    | \.venv | pytest-of | recording[a-z0-9_]{8} | /var/folders | [\w.]+@[a-z]+\.[a-z]+
    """,
    re.VERBOSE,
)


@pytest.mark.parametrize("name", FIXTURES)
def test_a_replay_gives_the_fixture_s_events(name):
    runtime, fixture = FIXTURES[name]
    played = replay(runtime, fixture)
    assert played.events == fixture.events
    for event in played.events:
        timed = {"duration_ms": 0} if event["type"] in ("end", "subagent_end") else {}
        timed |= {"resource_limit": None, "run_id": None} if event["type"] == "end" else {}
        check_event(event | timed | {"time": "2000-01-01T00:00:00.000Z"})
    if fixture.origin == "recorded":
        assert played.finished == (fixture.status == "finished" or name in MISREPORTED)


@pytest.mark.parametrize("name", RUNTIMES)
def test_fixtures_are_recorded_from_the_release_tried_or_else_labelled_constructed(name):
    runtime = RUNTIMES[name]
    fixtures = [fixture for each, fixture in FIXTURES.values() if each is runtime]
    assert {each.origin for each in fixtures} == {
        "recorded" if runtime.version_tried else "constructed"
    }
    if name in REAL:
        assert {f.source for f in fixtures} == {f"{runtime.executable} {runtime.version_tried}"}
        assert {"task", "resume", "refused", "interrupted"} <= {f.scenario for f in fixtures}


@pytest.mark.parametrize("name", REAL)
def test_the_recorded_task_reports_what_its_script_did(name):
    """The events files are the adapters' own work, so this holds them to something else."""
    _, fixture = FIXTURES[f"{name}/task"]
    run, write, fail, say = fixture.script
    tools = [event for event in fixture.events if event["type"] == "tool"]
    for tool, subject in zip(tools, (run["run"], write["write"], fail["run"]), strict=True):
        assert subject in tool["summary"]
    assert [tool["error"] for tool in tools] in ([False, False, True], [None, False, None])
    end = fixture.events[-1]
    assert end["result"] == say["say"] and end["session_id"]
    assert (end["usage"]["input_tokens"], end["usage"]["output_tokens"]) in [
        (480, 120),
        (680, 120),  # qwen counts cache writes as input
        (None,) * 2,
    ]


def test_no_fixture_contains_a_key_or_a_path_of_someone_s_machine():
    folders = [*(ROOT / "fixtures" / name for name in RUNTIMES), ROOT / "examples/adapter/fixtures"]
    files = [path for folder in folders for path in folder.iterdir()]
    assert len(files) > 3 * len(FIXTURES)
    found = {(path.name, hit[0]) for path in files for hit in PRIVATE.finditer(path.read_text())}
    assert found == set()


@pytest.mark.parametrize(
    "leak", ["/home/ada/x", "/Users/ada", "-root-project", "sk-ant-0123456789", "ada@example.com"]
)
def test_that_search_finds_a_leak(leak):
    assert PRIVATE.search(f'{{"cwd": "{leak}"}}')


@pytest.mark.parametrize("name", ["codex/task", "kimi/subagent", "dsh/refused"])
def test_a_fake_cli_made_of_a_fixture_gives_its_events_in_a_whole_run(cli, name):
    runtime, fixture = FIXTURES[name]
    lines = [line.replace("/project", str(cli.cwd)) for line in fixture.lines]
    fake_cli(cli.bin / runtime.executable, replace(fixture, lines=lines))
    done = cli.run(runtime.name, "--script", "demo", "--prompt", fixture.prompt)
    assert without_times(done.events[2:-1]) == fixture.events[:-1]
    assert done.end["status"] == fixture.status
