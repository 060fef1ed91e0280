"""On PyPI the name agentrun is a stranger's. Nothing fetches it, and one line changes ours."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from support.install import call, pip_install, pipx
from support.programs import ROOT, TOOLS

_FETCH = re.compile(
    r"""(?:\b(?:pip3?|pipx|uv|poetry|pdm)\ (?:[^\s|&;`]+\ ){0,6}?(?:install|add|download)
        |\bpipx\ (?:run|inject\ \S+)|\buvx|\buv\ tool\ run)
        \ (?:[^\s|&;`]+\ )*?(?<!--\w{2}\ )['"]?agentrun(?:\[[^]]*\])?(?![\w./-]|\[|\ ?@)""",
    re.VERBOSE,
)
ASK = "from agentrun.plugin.provider import require_extra; require_extra('tiny', 'it', 'six')"


def tracked():
    listed = call("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=ROOT)
    return [ROOT / name for name in listed.split("\0") if (ROOT / name).is_file()]


@pytest.mark.parametrize(
    ("line", "fetches"),
    [
        ("pip install NAME", True),
        ("run `python -m pip install -U 'NAME[fleet]'`", True),
        ("pipx install NAME==1.0", True),
        ("uv tool install NAME", True),
        ("uvx NAME --help", True),
        ("pipx inject other NAME", True),
        ("pipx inject NAME ./plugin", False),
        ("pipx install ./NAME-0.1.0-py3-none-any.whl", False),
        ("pip install 'NAME[fleet] @ git+https://example.com/x'", False),
        ("pip install . && NAME doctor", False),
    ],
)
def test_the_search_tells_a_fetch_by_name_from_any_other_install(line, fetches):
    assert bool(_FETCH.search(line.replace("NAME", "agentrun"))) is fetches


def test_no_file_tells_anyone_to_fetch_that_name():
    found = [
        f"{path}: {line}"
        for path in tracked()
        for line in path.read_text(errors="replace").splitlines()
        if "agentrun" in line and len(line) < 500 and _FETCH.search(line)
    ]
    assert found == []


def test_no_project_depends_on_that_name():
    projects = [
        tomllib.loads(path.read_text())["project"]
        for path in tracked()
        if path.name == "pyproject.toml"
    ]
    assert len(projects) > 1
    for project in projects:
        lists = [
            project.get("dependencies", []),
            *project.get("optional-dependencies", {}).values(),
        ]
        names = {re.match(r"[\w.-]+", each)[0].lower() for needs in lists for each in needs}
        assert "agentrun" not in names, project["name"]


@pytest.fixture
def renamed_wheel(cli):
    """Under another name, with an extra that is quick to install, and few dependencies."""
    source = cli.folder("source")
    for name in ("src", "plugins"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    text = (ROOT / "pyproject.toml").read_text()
    text = re.sub(r'(?m)^name = ".*"$', 'name = "other-name"', text, count=1)
    text = re.sub(r"(?ms)^dependencies = \[.*?^]", 'dependencies = ["pluggy"]', text, count=1)
    extras = "[project.optional-dependencies]\n"
    cli.write(source / "pyproject.toml", text.replace(extras, f'{extras}tiny = ["six>=1.16"]\n'))
    call(TOOLS / "uv/bin/uv", "build", "--wheel", "--python", sys.executable, cwd=source)
    return next(source.glob("dist/other_name-*.whl"))


@pytest.mark.install
@pytest.mark.parametrize("installer", ["pip", "pipx", "uv"])
def test_under_another_name_the_hint_for_an_extra_installs_it(cli, renamed_wheel, installer):
    venv = cli.root / "a venv"
    path = [TOOLS / "uv/bin", os.path.dirname(sys.executable), os.environ["PATH"]]
    env = os.environ | {"PATH": os.pathsep.join(map(str, path))}
    if installer == "pip":
        agentrun = pip_install(venv, renamed_wheel)
        env["PATH"] = os.pathsep.join(path[1:])
    elif installer == "pipx":
        agentrun = pipx(cli.root / "pipx", "install", renamed_wheel)
        venv = cli.root / "pipx/home/venvs/other-name"
        env["PIPX_HOME"] = str(cli.root / "pipx/home")
    else:
        call("uv", "venv", "--python", sys.executable, venv, env=env)
        call("uv", "pip", "install", "--python", venv, renamed_wheel, env=env)
        agentrun = str(venv / "bin/agentrun")
    assert "codex" in cli.run("--help", executable=agentrun).expect(0).stdout

    ask = [venv / "bin/python", "-c", ASK]
    said = subprocess.run(ask, capture_output=True, text=True).stderr.splitlines()[-1]
    cause, _, command = said.partition("; install it with: ")
    assert cause.endswith("it needs agentrun's extra `tiny`")
    assert installer in command.split()
    call("sh", "-c", command, env=env)
    call(*ask)


def test_the_extra_all_is_every_other_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert set(extras.pop("all")) == set().union(*extras.values())
