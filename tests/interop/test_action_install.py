"""The GitHub Action on a runner that has neither agentrun nor the agent's CLI."""

import json
import os
import shutil

import pytest

from action.runner import AGENT_STEP, Job
from support.programs import ROOT


@pytest.mark.install
@pytest.mark.cli("node")
@pytest.mark.tool("npm")
def test_it_installs_its_own_agentrun_and_the_tested_codex(cli):
    origin = cli.repo({"venv.py": "raise SystemExit('a step imported a module of the checkout')\n"})
    job = Job(cli, "fresh", installed=False).check_out(origin)
    # The caller's environment has the settings of the package indexes. No CLI runs in it.
    own = ("GITHUB_", "RUNNER_", "GH_", "AGENTRUN_")
    indexes = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    job.use({"prompt": "Go.", "install": "codex"}, indexes, until=AGENT_STEP).expect(0)
    (note,) = job.temp.glob("agentrun/venv/lib/*/site-packages/agentrun-*/direct_url.json")
    assert json.loads(note.read_text())["url"] == ROOT.as_uri()
    for name in ("agentrun", "codex"):
        assert shutil.which(name, path=job.env["PATH"]).startswith(f"{job.temp}/")
    pinned = json.loads((ROOT / "scripts/clis/package.json").read_text())["dependencies"]
    package = job.temp / "agentrun/clis/lib/node_modules/@openai/codex/package.json"
    assert json.loads(package.read_text())["version"] == pinned["@openai/codex"]

    script = cli.script({"run": "touch made"}, {"say": "Done."})
    inputs = {"prompt": "Go.", "agent": "codex", "check": "test -f made"}
    done = job.use(inputs, {"AGENTRUN_SCRIPT": script}).expect(0)
    assert (done.outputs["status"], done.outputs["proof"]) == ("pass", "proven")
