"""Delegations through a real LiteLLM proxy, with the scripted model behind it."""

import json
from types import SimpleNamespace

import pytest

from agentrun.testing.model_server import ModelServer
from delegation.harness import receipt_of
from interop.servers import INSTALLED, real_server
from support.clis import REAL
from support.harness import KEY

pytestmark = pytest.mark.timeout(600)

VENDOR_KEY = "sk-made-up-key-of-the-vendor"
STEPS = [{"run": "echo 'print(2)' > app.py"}, {"say": "It prints 2."}]
#: The real model behind each of the team's aliases.
MODELS = {"team-large": "anthropic/claude-sonnet-4-6", "team-coder": "openai/gpt-5.5"}
#: For each CLI: its `--model`, the path of its base URL, and the variable for its key.
SETUPS = {
    "claude-code": ("team-large", "", "ANTHROPIC_AUTH_TOKEN"),
    "codex": ("team-coder", "/v1", "OPENAI_API_KEY"),
    "pi": ("compatible/team-large", "/v1", "OPENAI_API_KEY"),
    "opencode": ("compatible/team-coder", "/v1", "OPENAI_API_KEY"),
    "kimi": ("team-coder", "/v1", "KIMI_API_KEY"),
    "copilot": ("team-coder", "/v1", "COPILOT_PROVIDER_API_KEY"),
    "qwen": ("team-large", "/v1", "DASHSCOPE_API_KEY"),
}


def with_clis(*names):
    cases = [pytest.param(name, marks=pytest.mark.cli(REAL[name].executable)) for name in names]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """LiteLLM with the aliases, and with `team-best`, which is down and has a fallback."""

    def entry(alias, model, server):
        url = server.url + ("/v1" if model.startswith("openai/") else "")
        params = {"model": model, "api_base": url, "api_key": VENDOR_KEY}
        return {"model_name": alias, "litellm_params": params}

    folder = tmp_path_factory.mktemp("litellm")
    with ModelServer(STEPS, key=VENDOR_KEY) as vendor, ModelServer([{"fail": 500}]) as down:
        config = {
            "model_list": [
                *(entry(alias, model, vendor) for alias, model in MODELS.items()),
                entry("team-best", "anthropic/claude-opus-4-8", down),
            ],
            "router_settings": {"num_retries": 0, "fallbacks": [{"team-best": ["team-large"]}]},
            # Otherwise it refuses `store`, which pi sends, for a model of Anthropic.
            "litellm_settings": {"drop_params": True},
            "general_settings": {"master_key": KEY},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        argv = [INSTALLED / "bin/litellm", "--config", "config.yaml", "--telemetry", "False"]
        env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        with real_server(folder, argv, "/health/liveliness", env) as port:
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", vendor=vendor, down=down)


def delegate(cli, proxy, name, *, alias=None):
    model, path, variable = SETUPS[name]
    if alias:
        model = model.rpartition("team-")[0] + alias
    cli.repo({"app.py": "print(1)\n"})
    args = ["--agent", f"{name}:{model}", "--base-url", proxy.url + path, "--prompt", "Print 2."]
    return cli.run("delegate", *args, "--check", "grep -x 'print(2)' app.py", env={variable: KEY})


@with_clis(*SETUPS)
def test_work_done_under_an_alias_passes(cli, proxy, name):
    earlier, served = len(proxy.vendor.requests), proxy.vendor.served
    done = delegate(cli, proxy, name).expect(0)
    receipt = receipt_of(done)
    assert (receipt["status"], receipt["changed_paths"]) == ("pass", ["app.py"])
    assert receipt["model_receipt_status"] != "mismatch"
    real_model = MODELS[SETUPS[name][0].rpartition("/")[2]].partition("/")[2]
    assert {each.body["model"] for each in proxy.vendor.requests[earlier:]} == {real_model}
    assert receipt["usage"]["output_tokens"] == (proxy.vendor.served - served).output_tokens > 0
    assert KEY not in done.stdout + done.stderr


@with_clis("claude-code", "pi")
def test_a_fallback_to_another_model_is_a_mismatch_that_names_both(cli, proxy, name):
    earlier = len(proxy.down.requests)
    receipt = receipt_of(delegate(cli, proxy, name, alias="team-best").expect(1))
    (attempt,) = receipt["attempts"]
    assert len(proxy.down.requests) > earlier
    assert (receipt["status"], attempt["model_receipt_status"]) == ("failed", "mismatch")
    assert "team-best" in attempt["reason"] and "claude-sonnet-4-6" in attempt["reason"]
