"""A call through agentrun is compared with the one that the CLI sends in its own cloud mode.

It has the same address and model, and no beta or field that the CLI would not send there.
"""

import json
import subprocess

import pytest

from clouds import accounts, entra, gcp

_ALONE = {
    "claude": ("-p", "--dangerously-skip-permissions", "--output-format=stream-json", "--verbose"),
    "gemini": ("--skip-trust", "--approval-mode", "yolo"),
}
_QUIET = {"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
_QUIET |= {"GEMINI_CLI_NO_RELAUNCH": "true"}
#: Their content is the tool's own.
_OPAQUE = ("input_schema", "input", "parametersJsonSchema", "args", "response", "anthropic_beta")


def fields(value, path=""):
    if isinstance(value, list):
        return {field for each in value for field in fields(each, path)}
    if not isinstance(value, dict) or path.endswith(_OPAQUE):
        return {path}
    return {path}.union(*(fields(each, f"{path}.{key}") for key, each in value.items()))


def compare(cli, cloud, name, env, *args):
    def calls():
        main = [each for each in cloud.calls if each.json.get("tools")]
        cloud.requests.clear()
        assert len(main) == 2
        return (
            {(each.host, each.path.replace("%40", "@"), each.model) for each in main},
            {beta for each in main for beta in each.betas},
            fields([each.json for each in main]),
        )

    alone = cli.env | env | _QUIET | {"HOME": str(cli.folder("alone"))}
    cli.write(
        "alone/.gemini/settings.json", json.dumps({"privacy": {"usageStatisticsEnabled": False}})
    )
    argv = [name, *_ALONE[name], *args]
    done = subprocess.run(argv, env=alone, cwd=cli.cwd, input=b"Go.", capture_output=True)
    assert b"Done." in done.stdout, done
    places, betas, known_fields = calls()
    cli.run(name, *args, input="Go.", env=env).expect(0)
    our_places, our_betas, our_fields = calls()
    extra = our_betas - betas | our_fields - known_fields
    assert our_places == places and not extra, f"{our_places} {places} {extra}"


@pytest.fixture
def start(vendor):
    return lambda: vendor({"run": "ls"}, {"say": "Done."})


@pytest.mark.cli("claude")
@pytest.mark.parametrize(
    ("mode", "region", "args"),
    [
        ("BEDROCK", "us-west-2", ()),
        ("BEDROCK", "ca-central-1", ()),
        ("BEDROCK", "ap-northeast-1", ()),
        ("BEDROCK", "eu-west-1", ("--model", "sonnet")),
        ("BEDROCK", "us-west-2", ("--model", "haiku")),
        ("MANTLE", "us-west-2", ()),
        ("VERTEX", "global", ()),
        ("VERTEX", "", ("--model", "haiku")),
        ("FOUNDRY", "", ()),
    ],
)
def test_claude(cli, start, mode, region, args):
    cloud = start()
    env = {f"CLAUDE_CODE_USE_{mode}": "1"}
    if mode == "VERTEX":
        env |= accounts.service_account(cli, cloud) | {"CLOUD_ML_REGION": region}
        env |= {"ANTHROPIC_VERTEX_PROJECT_ID": gcp.PROJECT, "GOOGLE_CLOUD_PROJECT": "another"}
    elif mode == "FOUNDRY":
        env |= accounts.service_principal() | {"ANTHROPIC_FOUNDRY_API_KEY": entra.API_KEY}
    else:
        env |= accounts.aws_keys(region)
    compare(cli, cloud, "claude", env, *args)


@pytest.mark.cli("gemini")
def test_gemini(cli, start):
    env = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": gcp.API_KEY}
    env |= {"GOOGLE_CLOUD_PROJECT": gcp.PROJECT, "GOOGLE_CLOUD_LOCATION": "us-central1"}
    compare(cli, start(), "gemini", env, "--model", "pro")
