"""The example in docs/guides/work.md, as it is written there."""

import json
import re
import shutil
import subprocess

import pytest

from support.programs import ROOT
from work.driving import agentrun, artifact, dump, log


@pytest.mark.cli("codex")
def test_one_work_goes_through_an_agent_ci_a_person_and_a_scanner(ledger, project):
    shutil.copytree(ROOT / "examples/work", project, dirs_exist_ok=True)
    manual = (ROOT / "docs/guides/work.md").read_text()
    script, shown = re.findall(r"```(?:sh)?\n(.*?)```", manual, re.S)[:2]
    done = subprocess.run(["sh", "-ec", script], input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    work = ledger.show(ledger.works()[0].id)
    assert work.state == "open"
    assert [
        (e.provider, [d.projection.outcome for d in e.dispatches]) for e in work.executions
    ] == [
        ("agent", ["succeeded", "succeeded"]),
        ("ci", ["failed"]),
        ("human", ["succeeded"]),
        ("ci", ["succeeded"]),
        ("scanner", ["succeeded"]),
    ]
    agent, failed, _, _, scanner = work.executions
    assert "25 != 20" in log(ledger, failed)
    assert json.loads(artifact(scanner, "scan.sarif").read_text())["runs"][0]["results"] == []
    files = [ledger.turn(agent, number).folder / "events.jsonl" for number in (1, 2)]
    assert [ref.uri for ref in agent.refs if ref.type == "ArtifactRef"] == [
        f.as_uri() for f in files
    ]
    ends = [json.loads(file.read_text().splitlines()[-1]) for file in files]
    (session,) = (ref.native_id for ref in agent.refs if ref.type == "SessionRef")
    assert [(end["session_id"], end["result"]) for end in ends] == [
        (session, "total() now adds a shipping fee of 5."),
        (session, "The test now expects the fee."),
    ]
    assert not re.search("Add a fee|now adds|25 != 20|is intended", dump(ledger))

    def general(text):
        return re.sub(r"\b[we][0-9a-f]{6,16}\b|\d{4}-\S+ \S+", "", text)

    assert general(agentrun("work", "show", work.id).stdout).startswith(general(shown))
