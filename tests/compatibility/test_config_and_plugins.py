"""A release's config file and example plugins work unchanged."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from compatibility.machine import RELEASES
from support.fakes import INIT, emit, fake_claude, result
from support.harness import KEY

pytestmark = pytest.mark.parametrize(
    "release", sorted(p.parent for p in RELEASES.glob("*/config")), ids=lambda path: path.name
)


@pytest.fixture
def config(cli, release):
    """The folder of the default config file."""
    folder = shutil.copytree(release / "config", cli.home / ".config/agentrun")
    for name in ("scratch", "notes", "private", "tools"):
        (folder / name).mkdir()
    fake_claude(cli, "cat >/dev/null", emit(INIT, result()))
    return folder


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("profile", "model"), [("scripted", "claude-opus-4-6"), ("proxied", "claude-sonnet-4-6")]
)
def test_a_config_file_with_every_key_is_applied(cli, config, profile, model):
    env = {"ANTHROPIC_API_KEY": KEY, "INHERITED": "1"}
    done = cli.run(profile, "--prompt", "Go.", "--dry-run", env=env).expect(0)
    shown = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    for words in (
        *(f"--model {model}", "--effort high", "--fallback-model claude-haiku-4-5"),
        *("--append-system-prompt-file", "--mcp-config", "verdict", "--disallowed"),
    ):
        assert words in shown["command"]
    assert {"LEVEL", "FROM_FILE", "INHERITED"} <= set(shown["set"].split())
    assert shown["PATH"].startswith(f"{config}/tools:")
    assert f"{config}/private" in shown["deny read"]
    assert shown["network"].split() == ["custom", "pypi.org", "*.example.com"]


def test_a_disabled_profile_stays_disabled(cli, config):
    assert "disabled" in cli.run("retired", "--prompt", "Go.").rejection()


def install(cli, source):
    """Copy a plugin to the plugin path, with the metadata that pip would write."""
    folder = shutil.copytree(source, cli.root / "plugin")
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    ((group, entries),) = project["entry-points"].items()
    info = folder / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    lines = [f"[{group}]", *map(" = ".join, entries.items())]
    cli.write(info / "entry_points.txt", "\n".join(lines))
    path = f"{folder}/bin:{Path(sys.executable).parent}:{cli.env['PATH']}"
    cli.env |= {"AGENTRUN_PLUGIN_PATH": str(folder), "PATH": path}
    return folder


def python(cli, *args):
    argv = [sys.executable, *args]
    done = subprocess.run(argv, cwd=cli.cwd, env=cli.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_adapter_passes_its_own_test(cli, release):
    folder = install(cli, release / "examples/adapter")
    python(cli, "-m", "pytest", "-p", "no:cacheprovider", folder / "test_acme.py")


@pytest.mark.sandbox
def test_the_example_adapter_runs_and_records(cli, release):
    folder = install(cli, release / "examples/adapter")
    script = cli.script({"run": "touch made"}, {"say": "Done."})
    assert cli.run("acme", "--script", script, "--prompt", "Go.").expect(0).end["result"] == "Done."
    assert (cli.cwd / "made").exists()
    shutil.rmtree(folder / "fixtures")
    python(cli, folder / "record.py")
    assert (folder / "fixtures/task.raw.jsonl").exists()


def test_the_example_provider_runs(cli, release):
    install(cli, release / "examples/provider")
    work = cli.run("work", "create", "Wait for a delivery").expect(0).stdout.strip()
    started = cli.run("work", "start", work, "await-file", "--", "delivery").expect(0)
    (cli.cwd / "delivery").touch()
    cli.run("execution", "wait", started.stdout.strip()).expect(0)
    (execution,) = json.loads(cli.run("work", "show", work, "--json").stdout)["executions"]
    assert execution["projection"]["outcome"] == "succeeded"
