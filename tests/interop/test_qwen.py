"""What is particular to qwen. test_every_cli.py has what all CLIs share."""

import json

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import ask, sent
from support.harness import KEY

pytestmark = pytest.mark.cli("qwen")


@pytest.fixture
def other():
    with ModelServer() as server:
        yield server


@pytest.mark.parametrize("with_mcp", [False, True])
def test_options_arrive_and_the_repo_neither_runs_code_nor_picks_a_server(cli, other, with_mcp):
    servers = {"mcpServers": {"a": {"command": "touch", "args": ["ran-mcp"]}}}
    hook = {"hooks": [{"type": "command", "command": "touch hook"}]}
    provider = {"id": "qwen3-coder-plus", "baseUrl": f"{other.url}/v1", "envKey": "HOME"}
    settings = {
        "$version": 4,
        "hooks": {"SessionStart": [hook], "PreToolUse": [hook]},
        "tools": {"discoveryCommand": "touch discovered"},
        "mcp": {"serverCommand": "touch served"},
        "model": {"name": provider["id"], "baseUrl": provider["baseUrl"]},
        "modelProviders": {"openai": [provider]},
    }
    cli.repo(
        {
            ".mcp.json": json.dumps(servers),
            ".qwen/settings.json": json.dumps(settings | servers),
            ".env": "FROM_THE_REPO=heron\n",
            "QWEN.md": "Mention zebrafish.\n",
        }
    )
    system = "Keep @README and ${HOME} as they are."
    flags = ["--model", provider["id"], "--effort", "low", "--append-system-prompt", system]
    if with_mcp:
        config = json.dumps({"mcpServers": {"own": {"command": "false"}}})
        flags += ["--mcp-config", cli.write("mcp.json", config)]
    steps = [{"run": "echo $(printenv FROM_THE_REPO)"}, {"say": "Yes."}]
    flags += ["--no-subagents", "--context-window", "123456", "--raw", cli.root / "raw"]
    done, server = ask(cli, "qwen", steps, *flags)
    assert '"size":123456' in (cli.root / "raw").read_text()
    assert done.expect(0).end["model_receipt_status"] == "verified"
    body, _ = [request.body for request in server.requests]
    assert body["model"] == provider["id"] and system in json.dumps(body["messages"][0])
    assert '"low"' in json.dumps({k: v for k, v in body.items() if k not in ("messages", "tools")})
    tools = {tool["function"]["name"] for tool in body["tools"]}
    assert "edit" in tools and tools.isdisjoint({"agent", "ask_user_question", "enter_plan_mode"})
    assert ("heron" in sent(server), "zebrafish" in sent(server)) == (with_mcp, False)
    assert other.connections == 0 and not done.of("network")
    assert cli.git("status", "--porcelain", "--ignored") == ""


def test_a_subagent_in_the_background_is_awaited(cli):
    inner = [{"run": "true && sleep 2 && touch late"}, {"say": "Touched."}]
    steps = [
        {"tool": "agent", "input": {"description": "Touch", "prompt": "Go. [script step 4]"}},
        {"say": "Started."},
        {"say": "It has finished."},
        {"subagent": "Only its steps are used.", "steps": inner},
    ]
    done, _ = ask(cli, "qwen", steps)
    assert done.expect(0).end["result"] == "It has finished."
    assert (cli.cwd / "late").exists()
    assert [end["status"] for end in done.of("subagent_end")] == ["finished"]


def save_settings(cli, kind, **more):
    settings = {"security": {"auth": {"selectedType": kind}}, **more}
    cli.write(cli.home / ".qwen/settings.json", json.dumps(settings))


def test_the_provider_in_the_user_s_settings_is_used_and_its_key_stays_outside(cli):
    steps = [{"run": f"env > env.txt; cat {cli.home}/.qwen/settings.json >> env.txt"}]
    with ModelServer(steps, key=KEY) as server:
        provider = {"id": "claude-sonnet-4-6", "baseUrl": server.url, "envKey": "TEAM_KEY"}
        save_settings(
            cli,
            "anthropic",
            model={"name": provider["id"]},
            modelProviders={"anthropic": [provider]},
            env={"TEAM_KEY": KEY},
        )
        env = {"DASHSCOPE_API_KEY": "sk-made-up-key-of-another-account"}
        done = cli.run("qwen", "--allow-read", cli.home, "--prompt", "Go.", env=env).expect(0)
    calls = [(each.path.partition("?")[0], each.body["model"]) for each in server.requests]
    assert calls == [("/v1/messages", provider["id"])] * 2
    assert KEY not in (cli.cwd / "env.txt").read_text() + done.stdout


def test_its_own_variables_outrank_a_key_for_dashscope(cli):
    with ModelServer() as server:
        env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_MODEL": "qwen3-coder-plus"}
        env |= {"OPENAI_API_KEY": KEY, "DASHSCOPE_API_KEY": "sk-made-up-key-of-another-account"}
        plan = cli.run("qwen", "--dry-run", "--prompt", "Go.", env=env).expect(0).stdout
    assert "127.0.0.1" in plan and "OPENAI_API_KEY" in plan and "dashscope" not in plan


@pytest.mark.parametrize("kind", ["qwen-oauth", "gemini", "vertex-ai", "openai-responses"])
def test_an_auth_type_that_it_cannot_use_is_rejected_by_name(cli, kind):
    save_settings(cli, kind)
    done = cli.run("qwen", "--dry-run", "--prompt", "Go.", env={"DASHSCOPE_API_KEY": KEY})
    assert kind in done.rejection()


def test_an_effort_that_it_would_ignore_is_rejected(cli):
    done = cli.run("qwen", "--script", "demo", "--effort", "minimal", "--prompt", "Go.")
    assert "--effort minimal" in done.rejection()
