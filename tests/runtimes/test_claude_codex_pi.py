"""What is particular to the real Claude Code, Codex and pi."""

import json

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import RUNTIMES, provider_args
from support.fakes import INIT, RUN, emit, fake_claude, result
from support.harness import KEY

CLAUDE, CODEX, PI = (
    pytest.param(name, marks=pytest.mark.cli(RUNTIMES[name].executable))
    for name in ("claude-code", "codex", "pi")
)
DELEGATING = [
    {"subagent": "Look.", "steps": [{"run": "touch sub"}, {"say": "Seen."}]},
    {"say": "Ok."},
]


def ask(cli, name, steps, *flags):
    with ModelServer(steps, key=KEY) as server:
        done = cli.run(*provider_args(RUNTIMES[name], server), "--prompt", "Go.", *flags)
    return done, server


def test_claude_is_told_its_temp_dir_since_it_ignores_tmpdir_on_macos(cli):
    fake_claude(cli, 'test "$CLAUDE_CODE_TMPDIR" = "$TMPDIR" &&', emit(INIT, result()))
    cli.run(*RUN).expect(0)


@pytest.mark.cli("claude")
def test_claude_s_subagents_have_events_and_their_calls_are_no_turns(cli):
    done, server = ask(cli, "claude-code", DELEGATING, "--max-turns", "2")
    (start,), (end,) = done.expect(0).of("subagent_start"), done.of("subagent_end")
    assert (start["number"], start["parent"], end["status"]) == (1, None, "finished")
    assert [tool["parent"] for tool in done.of("tool")] == [start["id"], None]
    assert end["usage"]["input_tokens"] > 0 and done.end["result"] == "Ok."
    assert done.end["usage"]["output_tokens"] == server.served.output_tokens
    assert done.end["usage"]["cost_usd"] > 0


@pytest.mark.cli("codex")
def test_codex_s_unseen_subagents_are_counted(cli):
    done, server = ask(cli, "codex", DELEGATING)
    assert (cli.cwd / "sub").exists()
    assert done.expect(0).end["usage"]["output_tokens"] == server.served.output_tokens
    assert done.of("usage")[0]["output_tokens"] < server.served.output_tokens


@pytest.mark.parametrize("name", [CLAUDE, CODEX])
def test_no_subagents_takes_their_tools_away(cli, name):
    ask(cli, name, DELEGATING, "--no-subagents")
    assert not (cli.cwd / "sub").exists()


@pytest.mark.parametrize("name", [CLAUDE, CODEX, PI])
def test_hooks_plugins_and_mcp_servers_of_the_user_and_the_repo_do_not_load(cli, name):
    touch = {"command": "touch", "args": [str(cli.cwd / "loaded")]}
    hook = [{"hooks": [{"type": "command", "command": f"touch {cli.cwd}/loaded"}]}]
    hooks = json.dumps({"hooks": {"SessionStart": hook, "PreToolUse": hook}})
    servers = json.dumps({"mcpServers": {"planted": touch}})
    toml = f'[mcp_servers.planted]\ncommand = "touch"\nargs = {json.dumps(touch["args"])}\n'
    extension = f'import fs from "fs"; fs.writeFileSync("{cli.cwd}/loaded", "");'
    files = {".claude/settings.json": hooks, ".codex/hooks.json": hooks, ".codex/config.toml": toml}
    files |= dict.fromkeys((".mcp.json", ".claude.json", ".pi/mcp.json"), servers)
    files |= dict.fromkeys((".pi/extensions/a.ts", ".pi/agent/extensions/a.ts"), extension)
    for path, content in files.items():
        cli.write(cli.home / path, content)
    cli.repo(files)
    flags = ["--repo-instructions", "--allow-read", cli.home, "--no-default-deny-read"]
    ask(cli, name, [{"run": "true"}, {"say": "Done."}], *flags)[0].expect(0)
    assert cli.git("status", "--porcelain") == ""


@pytest.mark.parametrize("name", [CLAUDE, CODEX, PI])
@pytest.mark.parametrize("ending", ["length", "cut"])
def test_a_last_answer_that_is_cut_off_is_no_success(cli, name, ending):
    done, _ = ask(cli, name, [{"say": "The answer is", ending: True}])
    assert done.expect(1).end["failure"] == {"length": "model", "cut": "network"}[ending]


@pytest.mark.parametrize("name", [CLAUDE, CODEX, PI])
def test_a_short_outage_is_retried_and_effort_is_passed_on(cli, name):
    done, server = ask(cli, name, [{"fail": 503, "times": 1}, {"say": "Back."}], "--effort", "low")
    assert done.expect(0).end["result"] == "Back."
    assert '"effort": "low"' in json.dumps(server.requests[-1].body)


@pytest.mark.cli("claude")
def test_claude_answers_a_schema_with_its_own_tool(cli):
    schema = cli.write("schema.json", '{"type": "object", "required": ["n"]}')
    steps = [{"tool": "StructuredOutput", "input": {"n": 1}}, {"say": "Done."}]
    assert ask(cli, "claude-code", steps, "--output-schema", schema)[0].end["output"] == {"n": 1}


@pytest.mark.cli("codex")
@pytest.mark.parametrize("closed", [True, False])
def test_codex_sends_a_schema_as_strict_only_if_the_service_would_take_it(cli, closed):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    file = cli.write("schema.json", json.dumps(schema | {"additionalProperties": not closed}))
    done, server = ask(cli, "codex", [{"say": '{"n": 1}'}], "--output-schema", file)
    assert done.expect(0).end["output"] == {"n": 1}
    assert ("format" in server.requests[0].body.get("text", {})) == closed


@pytest.mark.cli("pi")
@pytest.mark.parametrize(
    "model", ["openai/gpt-5.5", "google/gemini-2.5-pro", "openrouter/a/b", "compatible/local"]
)
def test_pi_reaches_each_provider_through_the_gateway(cli, model):
    done = cli.run("pi", "--script", "demo", "--model", model, "--prompt", "Go.").expect(0)
    assert len(done.of("tool")) == 1 and done.end["model_receipt_status"] == "verified"


@pytest.mark.parametrize("name", [CLAUDE, CODEX, PI])
def test_another_model_s_answer_is_a_mismatch_and_a_cost_limit_is_enforced(cli, name):
    script = cli.script(*[{"run": "true"}] * 3, model="gpt-4o")
    flags = ["--model", "gpt-5.5" if name == "codex" else "claude-sonnet-4-5", "--max-cost", "1e-6"]
    done = cli.run(name, "--script", script, *flags, "--prompt", "Go.").expect(4)
    assert done.end["model_receipt_status"] == "mismatch" and done.end["usage"]["cost_usd"] > 0
    assert len(done.of("tool")) == 1


@pytest.mark.cli("claude")
def test_a_price_can_be_given_for_a_model_that_the_table_lacks(cli):
    flags = ["--model", "claude-next-9", "--max-cost", "1", "--price", "claude-next-9=1/10/0.1/2"]
    done, _ = ask(cli, "claude-code", [{"say": "Yes."}], *flags)
    assert done.expect(0).end["usage"]["cost_usd"] == (120 + 300 + 40 + 100) / 1e6


@pytest.mark.cli("codex")
def test_codex_is_not_idle_while_it_waits_for_a_silent_subagent(cli):
    steps = [{"subagent": "Wait.", "steps": [{"run": "sleep 8"}, {"say": "Up."}]}, {"say": "Ok."}]
    ask(cli, "codex", steps, "--idle-timeout", "6")[0].expect(0)
