"""The import contract notices each way in which a bundled plugin could get special access."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from support.programs import ROOT

BREAKS = {
    "plugins/runtimes/agentrun_pi/a.py": "from agentrun.runner import run",
    "plugins/runtimes/agentrun_pi/b.py": "def f():\n    from agentrun.brand_new import x",
    "plugins/runtimes/agentrun_pi/c.py": "from agentrun.plugin.records import Done",
    "plugins/runtimes/agentrun_pi/d.py": "from agentrun_acp.client import Client",
    "plugins/observers/agentrun_new/__init__.py": "",
    "src/agentrun/brand_new/__init__.py": "import agentrun_codex",
}
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]


def test_the_contract_reports_each_break_and_nothing_else(cli):
    for folder in ("src", "plugins", "tests/plugins"):
        shutil.copytree(ROOT / folder, cli.cwd / folder, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", cli.cwd)
    for name, code in BREAKS.items():
        cli.write(cli.cwd / name, code)
    path = os.pathsep.join(map(str, [cli.cwd / "src", *cli.cwd.glob("plugins/*")]))
    argv = [Path(sys.executable).with_name("lint-imports"), "--contract", "plugins", "--no-cache"]
    env = cli.env | {"PYTHONPATH": path, "COLUMNS": "200"}
    done = subprocess.run(argv, cwd=cli.cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert [line for line in done.stdout.splitlines() if line.startswith("agentrun")] == [
        "agentrun_new is missing from root_packages",
        "agentrun.brand_new may not import agentrun_codex",
        "agentrun_pi.a may not import agentrun.runner.run",
        "agentrun_pi.b may not import agentrun.brand_new",
        "agentrun_pi.c may not import agentrun.plugin.records",
        "agentrun_pi.d may not import agentrun_acp.client",
    ], done.stdout + done.stderr


def test_each_module_that_plugins_may_import_is_documented():
    manual = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    (contract,) = (c for c in CONFIG["importlinter"]["contracts"] if c["type"] == "plugins")
    assert [name for name in contract["public_modules"] if f"`{name}`" not in manual] == []
