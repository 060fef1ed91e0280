"""The ATIF and script forms of a transcript. tests/interop/test_harbor.py has ATIF's validator."""

import json

import pytest

from agentrun._base.usage import Counts, Totals
from agentrun.errors import Rejected
from agentrun.gateway.scripted.script import load_script, parse_script
from agentrun.transcript.entries import (
    End,
    Message,
    ModelCall,
    SubagentEnd,
    SubagentStart,
    ToolCall,
    ToolResult,
)
from agentrun.transcript.exports.atif import to_atif
from agentrun.transcript.exports.script import script_text, to_script
from agentrun.transcript.steps import join
from transcript.talking import HEADER

RUNNING = "Process running with session ID 7\nOutput:\n"
USAGE = Counts(input_tokens=1, output_tokens=20, cache_read_tokens=300, cache_write_tokens=4000)


def used(name, input, output="", error=None, agent=None):
    yield ToolCall(agent=agent, step=1, id=name, name=name, input=input)
    yield ToolResult(agent=agent, id=name, output=output, error=error)


def script_of(*entries):
    script = json.loads(script_text(to_script(join([HEADER, *entries]))))
    parse_script(script)
    return script


def test_atif_counts_the_cache_as_prompt_and_links_a_subagent_to_its_call():
    entries = [
        HEADER,
        Message(role="prompt", text="Go."),
        *used("task", {"prompt": "Look."}, "Seen."),
        ModelCall(step=1, model="gpt-5", usage=USAGE),
        SubagentStart(id="s", tool="task", kind="general"),
        *used("exec", "code()", "no", error=True, agent="s"),
        SubagentEnd(id="s", status="finished"),
        End(status="finished", usage=Totals.of([("gpt-5", USAGE + Counts(cost_usd=0.5))])),
    ]

    atif = to_atif(join(entries))

    prompt, answer = atif["steps"]
    assert (prompt["source"], prompt["message"], answer["step_id"]) == ("user", "Go.", 2)
    assert answer["metrics"] == {
        "prompt_tokens": 4301,
        "completion_tokens": 20,
        "cached_tokens": 300,
        "extra": {"cache_write_tokens": 4000},
    }
    assert atif["final_metrics"]["total_cost_usd"] == 0.5
    (result,), (subagent,) = answer["observation"]["results"], atif["subagent_trajectories"]
    assert result["subagent_trajectory_ref"] == [{"trajectory_id": subagent["trajectory_id"]}]
    assert subagent["steps"][0]["tool_calls"][0]["arguments"] == {"input": "code()"}
    assert subagent["steps"][0]["observation"]["results"][0]["extra"] == {"error": True}


@pytest.mark.parametrize(
    ("name", "input", "result", "step"),
    [
        ("Bash", {"command": "ls", "timeout": 5}, {}, {"run": "ls"}),
        ("exec_command", {"cmd": "ls", "workdir": "/project"}, {}, {"run": "ls"}),
        ("Write", {"file_path": "a", "content": ""}, {}, {"write": "a", "content": ""}),
        ("exec_command", {"cmd": "ls", "workdir": "src"}, {}, None),
        ("Bash", {"command": "serve", "run_in_background": True}, {}, None),
        ("exec_command", {"cmd": "serve"}, {"output": RUNNING}, None),
        ("Write", {"file_path": "a", "content": "refused"}, {"error": True}, None),
        ("Edit", {"file_path": "a", "old_string": "x", "new_string": "y"}, {}, None),
        ("apply_patch", "*** Begin Patch", {}, None),
    ],
)
def test_a_call_becomes_a_step_for_any_cli_only_if_that_does_the_same(name, input, result, step):
    steps = script_of(*used(name, input, **result))["steps"]
    assert steps == [step or {"tool": name, "input": input}, {"say": "Done."}]


def test_a_script_leaves_out_what_did_not_run_and_what_the_scripted_model_does_itself():
    script = script_of(
        *used("exec_command", {"cmd": "make"}, RUNNING),
        *used("write_stdin", {"session_id": 7}, "Process exited with code 0", error=False),
        Message(step=2, role="assistant", text="Waiting."),
        ToolCall(step=3, id="cut", name="bash", input={"command": "rm -r x"}),
        ModelCall(step=3, failure="network"),
        Message(step=4, role="assistant", text="Built."),
        Message(step=5, role="assistant", text="A title"),
        ModelCall(step=5, side=True),
    )
    assert script == {"steps": [{"run": "make"}, {"say": "Built."}]}


def test_a_run_whose_inputs_are_unknown_gives_no_script():
    with pytest.raises(Rejected, match="did not report the input of its tool 'edit'"):
        script_of(*used("edit", None))


def test_a_script_is_played_in_the_folder_of_the_new_run(tmp_path):
    command = r"cd /project; cat '/project/a' /project2/b /old/project/c /project.bak x\n/project"
    script = script_of(*used("bash", {"command": command}))
    (tmp_path / "script.json").write_text(json.dumps(script))

    step, _ = load_script(str(tmp_path / "script.json"), r"/n\1").steps

    assert step.run == r"cd /n\1; cat '/n\1/a' /project2/b /old/project/c /project.bak x\n/n\1"
