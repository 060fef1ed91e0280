"""A model that is not in the CLI's catalogue: its context size, images and effort."""

import json

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import ask, png, sent
from support.harness import KEY

MODEL = "qwen3-coder-30b"
FULL = {"input_tokens": 58_000, "cache_read_tokens": 0, "cache_write_tokens": 0}


def case(name, program, model):
    return pytest.param(name, model, id=name, marks=pytest.mark.cli(program))


@pytest.mark.parametrize(
    ("name", "model"),
    [
        case("claude-code", "claude", MODEL),
        case("codex", "codex", MODEL),
        case("kimi", "kimi", MODEL),
        case("opencode", "opencode", f"compatible/{MODEL}"),
        case("pi", "pi", f"compatible/{MODEL}"),
    ],
)
def test_the_cli_compacts_when_the_stated_context_is_full(cli, name, model):
    """Each assumes 128,000 tokens or more by itself, or never compacts."""
    long = {"run": "seq -f %024g 1900"}
    steps = [long, long | {"usage": FULL}, {"say": "Done."}]
    flags = ["--model", model, "--context-window", "60000", "--max-turns", "3", "--prompt", "Go."]
    with ModelServer(steps) as server:
        url = server.url + ("" if name == "claude-code" else "/v1")
        cli.run(name, "--base-url", url, *flags, input="word " * 20)
    last = json.dumps(server.requests[2].body.get("messages") or server.requests[2].body["input"])
    assert "summar" in last[-8000:].lower()


@pytest.mark.cli("pi")
def test_pi_sends_images_and_effort_to_a_model_that_it_does_not_know(cli):
    flags = ["--model", f"compatible/{MODEL}", "--image", cli.write("a.png", png())]
    with ModelServer([{"say": "Red."}], key=KEY) as server:
        flags += ["--effort", "low", "--base-url", f"{server.url}/v1", "--prompt", "Go."]
        cli.run("pi", *flags, env={"OPENAI_API_KEY": KEY}).expect(0)
    body = server.requests[0].body
    assert "data:image/png;base64," in sent(server) and body["reasoning_effort"] == "low"
    assert body["messages"][0]["role"] == "system"


@pytest.mark.cli("pi")
def test_pi_keeps_what_the_user_s_own_config_says_of_the_model(cli):
    with ModelServer([{"say": "Yes."}]) as server:
        local = {"baseUrl": f"{server.url}/v1", "api": "openai-completions", "apiKey": KEY}
        local |= {"compat": {"maxTokensField": "max_tokens"}}
        local |= {"models": [{"id": MODEL, "maxTokens": 777}]}
        cli.write(cli.home / ".pi/agent/models.json", json.dumps({"providers": {"mine": local}}))
        cli.run("pi", "--model", f"mine/{MODEL}", "--prompt", "Go.").expect(0)
    assert server.requests[0].body["max_tokens"] == 777


@pytest.mark.parametrize(("name", "cause"), [("pi", "own catalogue"), ("opencode", "model's name")])
def test_a_context_size_that_would_be_ignored_is_rejected(cli, name, cause):
    cli.program(name, "exit 1")
    assert cause in ask(cli, name, [], "--context-window", "60000")[0].rejection()
