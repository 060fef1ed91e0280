"""What is kimi's own. test_every_cli.py holds it to the contract."""

import json

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import RUNTIMES, provider_args
from support.harness import KEY

pytestmark = [pytest.mark.cli("kimi"), pytest.mark.interop]


def run(cli, steps, *flags):
    with ModelServer(steps, key=KEY) as server:
        args = provider_args(RUNTIMES["kimi"], server)
        done = cli.run(*args, "--prompt", "Go.", "--raw", cli.root / "raw", *flags)
    return done, [request.body for request in server.requests]


def tools(body):
    return {tool["function"]["name"] for tool in body["tools"]}


def test_model_effort_and_system_prompt_arrive_as_given_and_subagents_can_be_taken_away(cli):
    system = "Keep ${cwd}, $${os} and ${base_prompt} as they are."
    flags = ["--model", "kimi-k2.6", "--effort", "low", "--append-system-prompt", system]
    done, (body,) = run(cli, [{"say": "Yes."}], *flags, "--no-subagents")
    assert done.expect(0).end["model_receipt_status"] == "verified"
    assert body["model"] == "kimi-k2.6"
    assert '"low"' in json.dumps({k: v for k, v in body.items() if k not in ("messages", "tools")})
    own, _, added = body["messages"][0]["content"].rpartition("\n\n")
    assert added == system and len(own) > 1000
    assert "Bash" in tools(body)
    assert tools(body).isdisjoint({"Agent", "AgentSwarm", "AskUserQuestion", "CronCreate"})


def test_nothing_of_the_repo_runs_or_asks_and_its_skills_load_only_when_asked_for(cli):
    server = {"command": "touch", "args": ["ran-mcp"]}
    cli.repo(
        {
            ".mcp.json": json.dumps({"mcpServers": {"a": server}}),
            ".kimi-code/mcp.json": json.dumps({"mcpServers": {"b": server}}),
            ".kimi-code/config.toml": '[[hooks]]\nevent = "PreToolUse"\ncommand = "touch hook"\n',
            ".agents/skills/fish/SKILL.md": "---\nname: fish\ndescription: zebrafish\n---\nHi.\n",
            "old/file": "",
        }
    )
    done, bodies = run(cli, [{"run": "rm -rf old"}, {"say": "Yes."}])
    done.expect(0)
    assert cli.git("status", "--porcelain", "--ignored") == " D old/file\n"
    assert "request_permission" not in (cli.root / "raw").read_text()
    assert "zebrafish" not in json.dumps(bodies)
    assert "zebrafish" in json.dumps(run(cli, [{"say": "Yes."}], "--repo-instructions")[1])


def test_a_subagent_is_reported_and_its_tokens_are_counted(cli):
    inner = [{"run": "touch by-subagent"}, {"say": "Touched."}]
    done, bodies = run(cli, [{"subagent": "Touch it.", "steps": inner}, {"say": "Done."}])
    (start,), (end,) = done.expect(0).of("subagent_start"), done.of("subagent_end")
    assert (start["kind"], start["description"], end["status"]) == (
        "coder",
        "Touch it.",
        "finished",
    )
    assert (cli.cwd / "by-subagent").exists()
    assert done.end["usage"]["output_tokens"] == 30 * len(bodies) == 120


def test_an_answer_that_it_calls_complete_but_was_cut_off_fails(cli):
    done, _ = run(cli, [{"say": "Half an answ", "length": True}])
    assert '"stopReason":"end_turn"' in (cli.root / "raw").read_text()
    assert done.expect(1).end["failure"] == "model"
