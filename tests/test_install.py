"""Installed outside the checkout, in each way that the README gives, it runs its main job."""

import pytest

from support.clis import in_interop
from support.install import built_wheel, pip_install, pipx
from support.programs import ROOT

pytestmark = [pytest.mark.install, pytest.mark.cli("codex")]


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", in_interop("pipx")])
def test_an_installed_agentrun_runs_a_real_cli(cli, tmp_path_factory, installer, source):
    requirement = built_wheel(tmp_path_factory) if source == "wheel" else f"git+file://{ROOT}"
    if installer == "pip":
        agentrun = pip_install(cli.root / "venv", requirement)
    else:
        agentrun = pipx(cli.root / "pipx", "install", requirement)
    done = cli.run("codex", "--script", "demo", "--prompt", "Go.", executable=agentrun).expect(0)
    assert [tool["error"] for tool in done.of("tool")] == [False]
    assert done.events[0]["sandbox"] != "none"
