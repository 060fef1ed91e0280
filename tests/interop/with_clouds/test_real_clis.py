"""Real CLIs work through each cloud, with tokens that expire, and see no credential."""

import json

import pytest

from agentrun.transcript.store import Store
from clouds import accounts, aws, entra, gcp
from support.harness import KEY

claude = pytest.mark.cli("claude")
#: It saves all that the agent can see, since the events are redacted.
LOOK = {"run": "(env; cat /proc/*/environ; cat secrets/*; cat ../home/.aws/*) >seen 2>&1; ls"}
STEPS = (LOOK, {"say": "Done."})
FOLDER = "project/secrets"


def run(cli, cloud, *args, env):
    """Run an agent whose every token expires after one call. Returns the `start` event."""
    cloud.tokens.single_use = True
    vendors = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), KEY)
    env = vendors | env | {"HARMLESS": "inherited"}
    done = cli.run(*args, "--inherit-env", input="Go.", env=env).expect(0)
    assert (done.end["status"], done.end["result"]) == ("finished", "Done.")
    assert done.end["usage"]["output_tokens"] == cloud.model.served.output_tokens
    assert done.end["model_receipt_status"] != "mismatch"

    seen = (cli.cwd / "seen").read_text()
    assert "HARMLESS=inherited" in seen
    secrets = [*cloud.tokens.issued, *cloud.aws.secrets.values(), "PRIVATE KEY"]
    secrets += [aws.API_KEY, gcp.API_KEY, entra.API_KEY, entra.PRINCIPAL["AZURE_CLIENT_SECRET"]]
    store = Store(cli.env)
    stored = store.path(done.end["run_id"]).read_text()
    assert [each for each in secrets if each in seen + done.stdout + done.stderr + stored] == []
    steps = store.load(done.end["run_id"]).steps
    (tool,) = (tool for step in steps for tool in step.tools)
    assert LOOK["run"] in str(tool.input) and "seen" in tool.output
    assert any(step.text == "Done." and step.call.status == 200 for step in steps)
    sent = json.dumps([each.headers for each in cloud.requests])
    assert KEY not in sent and "agentrun-" not in sent
    assert {each.host for each in cloud.calls} == {done.events[0]["auth"]["host"]}
    assert done.events[0]["auth"]["shielded"]
    return done.events[0]


def was_renewed(cloud):
    refused = [each for each in cloud.requests if each.status in (401, 403)]
    return refused and len({each.credential for each in cloud.calls}) == len(cloud.calls) > 1


@claude
def test_claude_through_bedrock_with_an_assumed_role(cli, vendor):
    cloud = vendor(*STEPS)
    env = accounts.aws_role(cli, FOLDER) | accounts.aws_keys("eu-west-1")
    start = run(cli, cloud, "claude", env=env | {"CLAUDE_CODE_USE_BEDROCK": "1"})
    assert start["auth"]["host"] == "bedrock-runtime.eu-west-1.amazonaws.com"
    assert {each.model for each in cloud.calls} == {"eu.anthropic.claude-opus-5-5"}
    assert was_renewed(cloud)


@claude
def test_claude_through_bedrock_as_its_settings_file_says(cli, vendor):
    cloud = vendor(*STEPS)
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": aws.API_KEY}
    env["ANTHROPIC_MODEL"] = (
        "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1"
    )
    cli.write("home/.claude/settings.json", json.dumps({"env": env}))
    run(cli, cloud, "claude", env={})
    assert {(each.model, each.credential) for each in cloud.calls} == {
        (env["ANTHROPIC_MODEL"], aws.API_KEY)
    }


@claude
def test_claude_through_mantle(cli, vendor):
    cloud = vendor(*STEPS)
    env = accounts.aws_keys() | {"CLAUDE_CODE_USE_MANTLE": "1"}
    start = run(cli, cloud, "claude", "--model", "haiku", env=env)
    assert start["auth"]["host"] == "bedrock-mantle.us-east-1.api.aws"
    assert {each.model for each in cloud.calls} == {"anthropic.claude-haiku-4-5"}


@claude
def test_claude_through_vertex(cli, vendor):
    cloud = vendor(*STEPS)
    env = accounts.service_account(cli, cloud, FOLDER) | {"CLAUDE_CODE_USE_VERTEX": "1"}
    start = run(cli, cloud, "claude", env=env | {"CLOUD_ML_REGION": "europe-west1"})
    assert start["auth"]["host"] == "europe-west1-aiplatform.googleapis.com"
    assert was_renewed(cloud)


@claude
def test_claude_through_foundry(cli, vendor):
    cloud = vendor(*STEPS)
    env = accounts.service_principal() | {"CLAUDE_CODE_USE_FOUNDRY": "1"}
    start = run(cli, cloud, "claude", env=env)
    assert start["auth"]["host"] == f"{entra.RESOURCE}.services.ai.azure.com"
    assert was_renewed(cloud)


@pytest.mark.cli("codex")
def test_codex_through_azure_with_a_service_principal(cli, vendor):
    cloud = vendor(*STEPS)
    args = ("codex", "--service", "azure", "--model", "team-coder")
    start = run(cli, cloud, *args, env=accounts.service_principal())
    assert start["auth"]["host"] == f"{entra.RESOURCE}.openai.azure.com"
    assert was_renewed(cloud)


@pytest.mark.cli("codex")
def test_codex_through_azure_as_its_config_file_says(cli, vendor):
    cloud = vendor(*STEPS)
    config = f"""
        model = "team-coder"
        model_provider = "azure"
        [model_providers.azure]
        name = "Azure"
        base_url = "https://{entra.RESOURCE}.openai.azure.com/openai"
        env_key = "AZURE_OPENAI_API_KEY"
        query_params = {{ api-version = "2025-04-01-preview" }}
    """
    cli.write("home/.codex/config.toml", config)
    run(cli, cloud, "codex", env={"AZURE_OPENAI_API_KEY": entra.API_KEY})
    assert {each.model for each in cloud.calls} == {"team-coder"}


@pytest.mark.cli("codex")
def test_codex_through_bedrock(cli, vendor):
    cloud = vendor(*STEPS)
    args = ("codex", "--service", "bedrock", "--model", "gpt-5.6-sol")
    run(cli, cloud, *args, env=accounts.aws_keys())
    assert {each.model for each in cloud.calls} == {"openai.gpt-5.6-sol"}


@pytest.mark.cli("gemini")
def test_gemini_through_vertex(cli, vendor):
    cloud = vendor(*STEPS)
    env = accounts.service_account(cli, cloud, FOLDER) | {"GOOGLE_GENAI_USE_VERTEXAI": "true"}
    start = run(cli, cloud, "gemini", env=env | {"GOOGLE_CLOUD_LOCATION": "us-central1"})
    assert start["auth"]["host"] == "us-central1-aiplatform.googleapis.com"
    assert was_renewed(cloud)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.cli(name)) for name in ("pi", "opencode")]
)
def test_bedrock_by_the_prefix_of_the_model(cli, vendor, name):
    cloud = vendor(*STEPS)
    model = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
    run(cli, cloud, name, "--model", f"amazon-bedrock/{model}", env=accounts.aws_keys())
    assert {each.model for each in cloud.calls} == {model}


@claude
def test_claude_outlasts_throttling_and_a_broken_stream_on_bedrock(cli, vendor):
    cloud = vendor({"say": "Done."})
    cloud.faults = [("bedrock-*", aws.error(429, "ThrottlingException", "Too many requests."))]
    cloud.aws.streams = [aws.chunk({"type": "ping"})[:-1]]
    env = accounts.aws_keys() | {"CLAUDE_CODE_USE_BEDROCK": "1"}
    done = cli.run("claude", input="Go.", env=env).expect(0)
    assert done.end["result"] == "Done."
    assert [each.status for each in cloud.requests] == [429, 200, 200]


@claude
def test_a_refused_credential_fails_as_auth_and_is_not_shown(cli, vendor):
    cloud = vendor({"say": "Done."})
    keys = cloud.aws.temporary_keys()
    env = {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": "made-up-wrong-secret",
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
    done = cli.run("claude", input="Go.", env=env)
    assert (done.end["status"], done.end["failure"]) == ("failed", "auth")
    assert "InvalidSignatureException" in done.end["detail"]
    assert keys["SessionToken"] not in done.stdout + done.stderr
