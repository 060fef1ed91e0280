"""What is particular to copilot. test_every_cli.py has what all CLIs share."""

import json

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import ask, sent
from support.harness import KEY

pytestmark = pytest.mark.cli("copilot")


def test_options_arrive_as_given_and_nothing_of_the_repo_loads(cli):
    servers = json.dumps({"mcpServers": {"a": {"command": "touch", "args": ["ran-mcp"]}}})
    hooks = {"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": "touch hook"}]}}
    cli.repo(
        {
            ".mcp.json": servers,
            ".github/hooks/a.json": json.dumps(hooks),
            ".github/copilot-instructions.md": "Mention zebrafish.\n",
            ".github/agents/fish.agent.md": "---\ndescription: zebrafish\n---\nHi.\n",
            ".github/skills/fish/SKILL.md": "---\nname: fish\ndescription: zebrafish\n---\nHi.\n",
        }
    )
    broken = cli.write("mcp.json", json.dumps({"mcpServers": {"broken": {"command": "false"}}}))
    system = "---\nKeep {{cwd}} and ${HOME} as they are."
    flags = ["--model", "gpt-5.4", "--effort", "low", "--append-system-prompt", system]
    flags += ["--no-subagents", "--mcp-config", broken]
    done, server = ask(cli, "copilot", [{"say": "Yes."}], *flags, prompt="Read @.mcp.json")
    assert done.expect(0).end["model_receipt_status"] == "verified"
    (body,) = [request.body for request in server.requests]
    assert (body["model"], body["reasoning_effort"]) == ("gpt-5.4", "low")
    assert system in body["messages"][0]["content"]
    tools = {tool[tool["type"]]["name"] for tool in body["tools"]}
    assert "bash" in tools and tools.isdisjoint({"task", "ask_user", "skill"})
    assert "zebrafish" not in sent(server) and "ran-mcp" not in sent(server)
    assert cli.git("status", "--porcelain", "--ignored") == ""
    assert any("from the MCP server broken" in each["message"] for each in done.of("warning"))


@pytest.mark.parametrize(
    ("variables", "path", "header"),
    [
        ({"TYPE": "anthropic", "WIRE_MODEL": "claude-sonnet-4-6"}, "/v1/messages", "x-api-key"),
        ({"TYPE": "azure", "WIRE_API": "responses"}, "/openai/v1/responses", "api-key"),
    ],
    ids=["anthropic", "azure"],
)
def test_the_user_s_provider_is_used_and_its_secrets_stay_outside(cli, variables, path, header):
    inner = [{"run": "env > env.txt"}, {"say": "Listed.", "model": "claude-haiku-4-5"}]
    steps = [{"write": "a.txt", "content": "A\n"}, {"subagent": "List.", "steps": inner}]
    with ModelServer(steps) as server:
        variables |= {"BASE_URL": server.url, "API_KEY": KEY, "HEADERS": "X-Team: a-team-secret"}
        env = {f"COPILOT_PROVIDER_{name}": value for name, value in variables.items()}
        done = cli.run("copilot", "--inherit-env", "--prompt", "Go.", env=env).expect(0)
    calls = {(each.path, each.headers[header], each.headers["x-team"]) for each in server.requests}
    assert calls == {(path, KEY, "a-team-secret")}
    assert server.requests[0].body["model"] == variables.get("WIRE_MODEL", "gpt-5.5")
    assert (cli.cwd / "a.txt").read_text() == "A\n"
    inside = (cli.cwd / "env.txt").read_text()
    assert KEY not in inside and "a-team-secret" not in inside
    assert [end["status"] for end in done.of("subagent_end")] == ["finished"]
    assert done.end["model_receipt_status"] == "verified"


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"COPILOT_PROVIDER_TYPE": "bedrock"}, "COPILOT_PROVIDER_TYPE='bedrock'"),
        ({"COPILOT_PROVIDER_WIRE_API": "grpc"}, "COPILOT_PROVIDER_WIRE_API='grpc'"),
        (
            {"COPILOT_PROVIDER_TYPE": "azure", "COPILOT_PROVIDER_AZURE_API_VERSION": "2024-10-21"},
            "COPILOT_PROVIDER_AZURE_API_VERSION",
        ),
        (
            {"COPILOT_PROVIDER_BASE_URL": None, "GH_TOKEN": KEY, "OPENAI_API_KEY": KEY},
            "COPILOT_PROVIDER_",
        ),
    ],
)
def test_a_set_up_that_it_cannot_use_is_rejected_by_name(cli, variables, named):
    with ModelServer() as server:
        env = {"COPILOT_PROVIDER_BASE_URL": server.url} | variables
        assert named in cli.run("copilot", "--dry-run", "--prompt", "Go.", env=env).rejection()
