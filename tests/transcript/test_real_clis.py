"""Every real CLI gives a transcript of the same form, whose script plays the run again."""

import json

import pytest

from agentrun.transcript.exports import export
from agentrun.transcript.steps import walk
from agentrun.transcript.store import Store
from agentrun.transcript.tools import command_of
from support.clis import ask, each_cli
from transcript.scenario import FAILING, INNER, LONG, WITHOUT_SUBAGENTS, run_scenario


def use_of(command, steps):
    """The one call that ran the command, and its step. A model may run it from JavaScript."""
    (found,) = (
        (tool, step)
        for step in steps
        for tool in step.tools
        if command_of(tool.name, tool.input) == command
        or (isinstance(tool.input, str) and json.dumps(command) in tool.input)
    )
    return found


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@each_cli()
def test_a_run_is_recorded_whole_and_its_script_makes_the_same_files(cli, runtime):
    done, store = run_scenario(cli, runtime)

    run_id = done.end["run_id"]
    transcript = store.load(run_id)
    steps = transcript.steps
    assert store.ids() == [run_id] == [done.events[0]["run_id"]]
    assert [step.text for step in steps if step.kind == "prompt"] == ["Do the five things."]
    assert len(next(step.text for step in steps if step.kind == "system")) > 200
    long, step = use_of(LONG, steps)
    assert all(f"line {n}: " in long.output for n in range(120)) and "the last line" in long.output
    assert not long.output.rstrip().endswith("</system-reminder>")
    assert not long.error and step.call.usage.output_tokens == 777
    failing, _ = use_of(FAILING, steps)
    assert failing.error is True and "about to fail" in failing.output
    assert [step.text for step in steps if step.kind == "answer"][-1] == "All done."
    calls = [step.call for _, step in walk(steps) if step.call]
    assert len(calls) == len(done.of("model_call"))
    assert sum(call.usage.tokens for call in calls) == transcript.end.usage.tokens > 0
    subagents = [(each, step) for step in steps for each in step.subagents]
    assert len(subagents) == (runtime.name not in WITHOUT_SUBAGENTS)
    for subagent, step in subagents:
        assert (subagent.tool, subagent.status) == (step.tools[0].id, "finished")
        assert "Write inner.txt." in next(s.text for s in subagent.steps if s.kind == "prompt")
        assert "from the subagent" in use_of(INNER, subagent.steps)[0].output
        assert {each["parent"] for each in done.of("model_call")} == {None, subagent.id}

    if runtime.package:
        atif = json.loads("".join(export(store, run_id, "atif")))
        assert atif["agent"]["version"].startswith(runtime.version_tried.partition("-")[0])

    script = cli.write("replay.json", "".join(export(store, run_id, "script")))
    made, elsewhere = files(cli.cwd), cli.folder("elsewhere")
    again = cli.run(runtime.name, "--script", script, "--cwd", elsewhere, input="Again.")
    assert again.expect(0).end["result"] == "All done."
    assert files(elsewhere) == made and len(made) == 3 + len(subagents)


@pytest.mark.interop
@each_cli("resume")
def test_a_resumed_session_records_only_its_own_turn(cli, runtime):
    script = cli.script({"run": "echo first"}, {"say": "One."}, {"run": FAILING}, {"say": "Two."})
    flags = (runtime.name, "--script", script, "--session-dir", cli.root / "sessions")
    session = cli.run(*flags, input="Start.").expect(0).end["session_id"]

    done = cli.run(*flags, "--resume", session, input="Go on.").expect(0)

    store = Store(cli.env)
    transcript = store.load(done.end["run_id"])
    assert transcript.header.resumes == session
    assert "about to fail" in use_of(FAILING, transcript.steps)[0].output
    assert "echo first" not in store.path(done.end["run_id"]).read_text()


@pytest.mark.interop
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.cli(name)) for name in ("codex", "opencode")]
)
def test_a_compaction_loses_and_repeats_no_call(cli, name):
    """After each summary the script starts again, with the same ids."""
    full = {
        "run": "echo full >> log; echo the context is full",
        "usage": {"input_tokens": 1_200_000},
    }
    steps = [{"run": "echo first >> log; echo a start"}, full, {"say": "A summary."}]

    done = cli.run(name, "--script", cli.script(*steps), "--max-turns", "6", input="Go.")

    transcript = Store(cli.env).load(done.end["run_id"])
    tools = [tool for step in transcript.steps for tool in step.tools if tool.output]
    ran = ["first" if "a start" in tool.output else "full" for tool in tools]
    assert ran == (cli.cwd / "log").read_text().split()
    assert ran[:4] == ["first", "full"] * 2
    assert not any(step.subagents for step in transcript.steps)


@pytest.mark.cli("pi")
def test_the_last_result_of_a_run_that_meets_its_limit_is_recorded(cli):
    steps = [{"run": FAILING}, {"say": "Never said."}]
    done, _ = ask(cli, "pi", steps, "--max-turns", "1")

    transcript = Store(cli.env).load(done.expect(4).end["run_id"])
    failing, _ = use_of(FAILING, transcript.steps)
    assert failing.error is True and "about to fail" in failing.output
    assert transcript.end.status == "limit"
