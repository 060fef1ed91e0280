"""The binary runs each command of the README, or names the extra that it needs.

The agent is a shell script, for speed. The commands' details are tested with the wheel.
"""

import json
import shlex
import sys

import pytest

from delegation.harness import CALL_MODEL, DelegationHarness
from publishing.forges import GitHub
from support.fakes import RUN, fake_claude

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_REGION": "us-east-1"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": 1, "ANTHROPIC_VERTEX_PROJECT_ID": "p", "CLOUD_ML_REGION": "eu"}
AZURE = {"CLAUDE_CODE_USE_FOUNDRY": 1, "ANTHROPIC_FOUNDRY_RESOURCE": "r"}
OTEL = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}
CLAUDE = ("claude", "--prompt", "Go.")


def last_line(done):
    return json.loads(done.expect(0).stdout.splitlines()[-1])


@pytest.mark.sandbox
@pytest.mark.tool("curl")
def test_from_init_to_a_pull_request(warm):
    warm.repo({"answer": "41\n"})
    delegation = DelegationHarness(warm)
    warm.run("init", "--check", "test -s answer").expect(0)
    warm.git("add", ".agentrun.toml")
    warm.git("commit", "-m", "Add the settings")

    quota = warm.script({"fail": 429, "code": "insufficient_quota"})
    agents = delegation.agent(f"echo 42 > answer; {CALL_MODEL}") + delegation.agent("cp answer b")
    first = last_line(warm.run(*delegation.args(*agents, "--handoff", "--script", quota)))["id"]
    more = ["--continue", first, *delegation.agent("touch notes")]
    id = last_line(warm.run(*delegation.args(*more)))["id"]
    for format in ("text", "html", "jsonl", "atif"):
        assert "Do the task." in warm.run("log", id, "--format", format).expect(0).stdout
    assert "steps" in json.loads(warm.run("log", id, "--format", "script").expect(0).stdout)
    assert [each["id"] for each in json.loads(warm.run("runs", "--json").stdout)] == [first, id]

    branch = warm.run("apply", id).expect(0).stdout.strip()
    assert warm.git("show", f"{branch}:b") == "42\n"
    assert last_line(warm.run("verify", branch, "--base", "main"))["status"] == "pass"
    with GitHub(warm.folder("forge")) as forge:
        forge.add_repo("me/project", warm.cwd)
        login = f"!f() {{ echo username={forge.git_user}; echo password={forge.token}; }}; f"
        warm.git("config", "--global", "credential.helper", login)
        warm.git("remote", "add", "origin", f"{forge.url}/me/project.git")
        env = {"GITHUB_SERVER_URL": forge.url, "GITHUB_TOKEN": forge.token}
        warm.run("publish", id, env=env).expect(0)
    assert [pull.draft for pull in forge.pulls] == [True]
    assert "transcript" in warm.run("gc", "--all", "--older-than=0").expect(0).stdout


@pytest.mark.sandbox
def test_a_batch_writes_its_report(warm):
    warm.repo()
    agent = DelegationHarness(warm).agent("touch made")
    tasks = warm.write("tasks.jsonl", json.dumps({"id": "only", "repo": "project", "prompt": "Go"}))
    done = warm.run("batch", tasks, *agent, "--script", "demo", "--out", "../out")
    assert last_line(done)["status"] == "pass"
    assert "only" in (warm.root / "out/report.html").read_text()


@pytest.mark.sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="Linux only")
def test_it_is_its_own_landlock_supervisor(warm):
    outside = warm.folder("outside")
    options = ("--sandbox-backend", "landlock", "--allow-read", outside)
    done = warm.sh(f"touch inside {outside}/file", *options).expect(1)
    assert "Permission denied" in done.stderr
    assert (warm.cwd / "inside").exists() and not (outside / "file").exists()


@pytest.mark.parametrize(
    ("extra", "args", "env", "code"),
    [
        ("mcp", ("mcp", "--agent", "claude"), {}, 2),
        ("fleet", ("worker", "--temporal", "127.0.0.1:1"), {}, 2),
        ("bedrock", CLAUDE, BEDROCK, 2),
        ("vertex", CLAUDE, VERTEX, 2),
        ("azure", CLAUDE, AZURE, 2),
        ("otel", RUN, OTEL, 0),
    ],
)
def test_a_missing_extra_is_named_with_its_install_command(warm, extra, args, env, code):
    warm.repo()
    fake_claude(warm)
    (line,) = warm.run(*args, env=env).expect(code).stderr.splitlines()
    assert f"needs agentrun's extra `{extra}`; install it with: python3 -m pip install" in line
    assert "&& export AGENTRUN_PLUGIN_PATH=" in line


def test_a_second_extra_is_installed_together_with_the_first(warm):
    """Alone, pip would skip the folder `google`, which both have."""
    warm.write("plugins/google_auth-2.40.0.dist-info/METADATA", "Name: google-auth\n")
    env = {"AGENTRUN_PLUGIN_PATH": warm.root / "plugins"}
    said = warm.run("worker", "--temporal", "127.0.0.1:1", env=env).expect(2).stderr
    words = shlex.split(said.partition(" --upgrade ")[2])
    names = [word.partition(">=")[0] for word in words]
    assert names == ["fsspec", "google-auth[requests]", "temporalio"]
