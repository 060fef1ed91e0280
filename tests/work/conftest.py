import os
import sys
from pathlib import Path

import pytest

from agentrun.work import Ledger
from support.programs import PATH


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working directory. Runners inherit the environment, so the test's own is built anew."""
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), PATH]))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("AGENTRUN_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setattr(sys, "path", [*sys.path])  # discovery adds the plugin path to it
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def puppets(project, monkeypatch):
    monkeypatch.setenv("AGENTRUN_PLUGIN_PATH", str(Path(__file__).with_name("puppet")))


@pytest.fixture
def ledger(project):
    with Ledger() as ledger:
        yield ledger


@pytest.fixture
def work(ledger):
    work_id = ledger.create("Ship it").id
    yield work_id
    for execution in ledger.show(work_id).executions:
        if execution.projection.phase == "active":
            ledger.cancel(execution.id)
