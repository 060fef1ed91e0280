"""The tutorial's plugin: as the manual shows it, and installed beside the wheel."""

import dataclasses
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from agentrun import plugin
from agentrun.testing import fixtures_in
from support.clis import in_interop
from support.install import built_wheel, pip_install, pipx
from support.programs import ROOT

EXAMPLE = ROOT / "examples/adapter"
MANUAL = (ROOT / "docs/plugins.md").read_text()
PATH = f"{EXAMPLE / 'bin'}:{Path(sys.executable).parent}"


@pytest.fixture
def copy(cli):
    """The example with its metadata beside it, on the harness's plugin path."""
    folder = shutil.copytree(EXAMPLE, cli.root / "example")
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    (group, entries), *_ = project["entry-points"].items()
    declared = "".join(f"{name} = {target}\n" for name, target in entries.items())
    cli.write(folder / "agentrun_acme-0.1.0.dist-info/entry_points.txt", f"[{group}]\n{declared}")
    cli.env |= {"AGENTRUN_PLUGIN_PATH": str(folder), "PATH": f"{PATH}:{cli.env['PATH']}"}
    return folder


def python(cli, *args):
    argv = [sys.executable, *args]
    done = subprocess.run(argv, cwd=cli.cwd, env=cli.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manual_shows_the_example_s_own_code():
    source = "".join(path.read_text() for path in sorted(EXAMPLE.rglob("*.py")))
    source += (EXAMPLE / "pyproject.toml").read_text()
    tutorial = MANUAL.partition("## Reference")[0]
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", tutorial, re.DOTALL)
    assert len(blocks) >= 4 and [block for block in blocks if block not in source] == []


def test_the_manual_names_every_record_and_field():
    kinds = (plugin.Runtime, plugin.Invocation, plugin.Launch)
    names = [field.name for kind in kinds for field in dataclasses.fields(kind)]
    names += [record.__name__ for record in plugin.Record.__args__]
    assert [name for name in names if not re.search(f"`{name}[`(]", MANUAL)] == []


def test_the_example_passes_its_own_test(cli, copy):
    python(cli, "-m", "pytest", "-p", "no:cacheprovider", copy / "test_acme.py")


@pytest.mark.sandbox
def test_recording_it_again_gives_the_same_fixtures(cli, copy):
    shutil.rmtree(copy / "fixtures")
    python(cli, copy / "record.py")
    assert fixtures_in(copy / "fixtures") == fixtures_in(EXAMPLE / "fixtures") != []


@pytest.mark.install
@pytest.mark.sandbox
@pytest.mark.parametrize("installer", ["pip", in_interop("pipx")])
def test_installed_beside_the_wheel_it_runs(cli, tmp_path_factory, installer):
    wheel = built_wheel(tmp_path_factory)
    source = shutil.copytree(EXAMPLE, cli.root / "source")
    assert tomllib.loads((source / "pyproject.toml").read_text())["project"]["dependencies"] == []
    if installer == "pip":
        agentrun = pip_install(cli.root / "venv", wheel, source)
    else:
        pipx(cli.root / "pipx", "install", wheel)
        agentrun = pipx(cli.root / "pipx", "inject", "agentrun", source)
    shutil.rmtree(source)
    script = cli.script({"run": "env > env.txt"}, {"say": "Done."})
    env = {"PATH": f"{PATH}:{cli.env['PATH']}"}
    done = cli.run("acme", "--script", script, "--prompt", "Go.", executable=agentrun, env=env)
    assert (done.expect(0).end["result"], done.end["usage"]["output_tokens"]) == ("Done.", 60)
    assert "ACME_BASE_URL=http://127.0.0.1:" in (cli.cwd / "env.txt").read_text()
    # Its private.txt was installed with it.
    env = {"ACME_API_KEY": "a-made-up-key"}
    assert (
        cli.sh("echo $ACME_API_KEY", "--inherit-env", executable=agentrun, env=env).stdout == "\n"
    )
