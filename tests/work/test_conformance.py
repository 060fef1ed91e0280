"""Every provider passes the plugin kit's checks, and the checks can fail."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from agentrun.testing.provider import Examples, check_provider
from agentrun.work import providers
from support.programs import ROOT
from work.driving import agentrun, as_json, dump, settled

EXAMPLE = ROOT / "examples/provider"
#: It says where pip finds its index.
CALLERS_ENVIRONMENT = dict(os.environ)
CLEAN = """echo '{"version": "2.1.0", "runs": [{"results": []}]}' # hunter2"""
DEMO = ["codex", "--script", "demo", "--prompt", "hunter2"]
BUNDLED = {
    "subprocess": Examples(
        succeeds=["echo", "hunter2"],
        fails=["false"],
        lasts=["sleep", "99"],
        rejected=[],
        secret="hunter2",
    ),
    "human": Examples(succeeds=["Yes?"], fails=["No?"], lasts=["When?"], rejected=["--help"]),
    "ci": Examples(succeeds=["echo hunter2"], lasts=["sleep", "99"], rejected=[], secret="hunter2"),
    "scanner": Examples(
        succeeds=["--command", CLEAN], lasts=["--command", "sleep 99"], secret="hunter2"
    ),
    "langgraph": Examples(
        succeeds=["graphs.py:draft"],
        lasts=["graphs.py:endless"],
        rejected=[],
        resumes=(["graphs.py:review"], ["hunter2"]),
        secret="hunter2",
    ),
    "agent": Examples(
        succeeds=DEMO,
        lasts=["codex", "--script", "slow.json", "--prompt", "Go"],
        rejected=[],
        resumes=(DEMO, ["--prompt", "On"]),
        secret="hunter2",
    ),
}
NEEDS = {
    "ci": pytest.mark.sandbox,
    "scanner": pytest.mark.sandbox,
    "agent": pytest.mark.cli("codex"),
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=NEEDS.get(n, ())) for n in BUNDLED])
def test_a_bundled_provider_conforms(name, project):
    shutil.copy(Path(__file__).with_name("graphs.py"), project)
    Path("slow.json").write_text('[{"wait": 99}]')
    assert {"success", "cancellation", "crash"} <= set(check_provider(name, BUNDLED[name]))


@pytest.mark.parametrize(
    "lie", ["declaration", "ignorance", "rejection", "success", "failure", "secrecy"]
)
def test_the_checks_catch_a_fault(puppets, monkeypatch, lie):
    monkeypatch.setenv("LIE", lie)
    examples = Examples(
        succeeds=["succeeded", "hunter2"], fails=["failed"], rejected=[], secret="hunter2"
    )
    with pytest.raises(AssertionError, match=f"^liar: {lie}: "):
        check_provider("liar", examples)


def test_the_checks_catch_an_outcome_that_is_invented_after_a_crash(puppets):
    with pytest.raises(AssertionError, match=r"^optimist: crash: .* claims the outcome succeeded"):
        check_provider("optimist", Examples(succeeds=["0"], lasts=["99"]))


def unpacked(target):
    """What installing the example leaves, without an index to build it from."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    info = target / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    info.mkdir(parents=True)
    ((group, entries),) = project["entry-points"].items()
    lines = [f"[{group}]", *map(" = ".join, entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    shutil.copy(EXAMPLE / "agentrun_await_file.py", target)


def installed(target):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, EXAMPLE]
    subprocess.run(pip, env=CALLERS_ENVIRONMENT, check=True)


@pytest.mark.parametrize("install", [unpacked, pytest.param(installed, marks=pytest.mark.install)])
def test_a_provider_from_another_distribution_takes_over_a_work(
    ledger, work, tmp_path, monkeypatch, install
):
    def schema():
        return [line for line in dump(ledger).splitlines() if not line.startswith("INSERT")]

    before = schema()
    failed = settled(ledger, ledger.start(work, "subprocess", ["test", "-e", "delivery"]))
    install(tmp_path / "plugins")
    monkeypatch.setenv("AGENTRUN_PLUGIN_PATH", str(tmp_path / "plugins"))
    assert {p.name: p.source for p in providers()}["await-file"] == "agentrun-await-file 0.1.0"

    execution = agentrun("work", "start", work, "await-file", "--", "delivery").stdout.strip()
    Path("delivery").touch()
    agentrun("execution", "wait", execution)
    first, second = as_json("work", "show", work)["executions"]
    assert (first, first["projection"]["outcome"]) == (failed.to_dict(), "failed")
    assert (second["provider"], second["projection"]["outcome"]) == ("await-file", "succeeded")
    assert schema() == before

    examples = Examples(succeeds=["delivery"], fails=["never", "0"], lasts=["never"], rejected=[])
    check_provider("await-file", examples)
