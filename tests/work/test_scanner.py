import codecs
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun_scanner import sarif
from work.driving import artifact, log, settled

RISKY = "import subprocess\nsubprocess.call(input(), shell=True)\n"


def document(*results, **run):
    return json.dumps({"version": "2.1.0", "runs": [{"results": list(results), **run}]})


def scan(ledger, work, *args):
    ended = settled(ledger, ledger.start(work, "scanner", args))
    return ended, f"{ended.projection.outcome}: {ended.latest.detail}"


@pytest.mark.sandbox
def test_bandit_fails_on_a_finding_of_the_projects_own(ledger, work):
    for folder in (".github", ".venv/lib", "web/node_modules"):
        Path(folder).mkdir(parents=True)
        Path(folder, "risky.py").write_text(RISKY)
    ended, verdict = scan(ledger, work)
    assert verdict == "failed: 1 error, 0 warning, 1 note"
    assert ".github/risky.py:2: error B602" in log(ledger, ended)
    (run,) = json.loads(artifact(ended, "scan.sarif").read_text())["runs"]
    assert run["tool"]["driver"]["name"] == "Bandit"


@pytest.mark.sandbox
def test_a_file_that_bandit_cannot_read_is_no_pass(ledger, work):
    Path("-broken.py").write_text(RISKY + "def (")
    _, verdict = scan(ledger, work, "--fail-on", "never", "--", "-broken.py")
    assert verdict.startswith("failed: the scan is incomplete")


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("args", "verdict"),
    [
        (["cat warned; exit 1", "--fail-on", "HIGH"], "succeeded: 0 error, 1 warning, 0 note"),
        (["cp warned out", "--sarif", "out"], "failed: 0 error, 1 warning, 0 note"),
        (["cat clean; exit 2"], "failed: the scanner exited 2; 0 error, 0 warning, 0 note"),
        (["true", "--sarif", "clean"], "failed: the scanner exited 0 and gave no valid SARIF"),
    ],
)
def test_any_command_that_writes_sarif_is_a_scanner(ledger, work, args, verdict):
    Path("warned").write_text(document({"level": "warning"}))
    Path("clean").write_text(document())
    assert scan(ledger, work, "--command", *args)[1] == verdict


@pytest.mark.parametrize(
    "args", [["nowhere"], ["--fail-on", "severe"], ["--sarif", "x"], [".", "--command", "true"]]
)
def test_bad_args_are_rejected(ledger, work, args):
    with pytest.raises(Rejected, match=r"no nowhere to scan|invalid choice|is for bandit"):
        ledger.start(work, "scanner", args)


def rules(*levels):
    return {"rules": [{"id": level, "defaultConfiguration": {"level": level}} for level in levels]}


@pytest.mark.parametrize(
    ("result", "levels"),
    [
        ({}, ["warning"]),
        ({"level": "note", "ruleId": "error"}, ["note"]),
        ({"ruleId": "error"}, ["error"]),
        ({"ruleIndex": 1}, ["note"]),
        ({"rule": {"index": 1, "toolComponent": {"index": 0}}}, ["error"]),
        ({"ruleId": "none"}, ["error"]),
        ({"level": "none"}, []),
        ({"kind": "pass"}, []),
        ({"baselineState": "absent"}, []),
        ({"suppressions": [{"kind": "inSource"}]}, []),
        ({"suppressions": [{"status": "rejected"}]}, ["warning"]),
        ({"suppressions": []}, ["warning"]),
    ],
)
def test_a_findings_level_is_as_sarif_defines_it(result, levels):
    tool = {"driver": rules("error", "note", "none"), "extensions": [rules("note", "error")]}
    override = {"descriptor": {"index": 2}, "configuration": {"level": "error"}}
    text = document(result, tool=tool, invocations=[{"ruleConfigurationOverrides": [override]}])
    assert [finding.level for finding in sarif.read(text).findings] == levels


@pytest.mark.parametrize(
    "run", [{"results": None}, {"invocations": [{"executionSuccessful": False}]}]
)
def test_a_scan_that_did_not_finish_is_an_error(run):
    assert sarif.read(document(**run)).errors


@pytest.mark.parametrize(
    "text", ["", "{}", "[]", '{"version": "2.1.0", "runs": []}', document({"level": "fatal"})]
)
def test_what_is_not_sarif_is_refused(text):
    with pytest.raises(Rejected):
        sarif.read(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.sandbox
def test_a_bom_makes_no_difference(ledger, work, encoding):
    Path("log").write_bytes(codecs.encode(document({}) + "\r\n", encoding))
    assert scan(ledger, work, "--command", "cat log")[1] == "failed: 0 error, 1 warning, 0 note"


NAMES = "level rule ruleIndex index toolComponent driver rules extensions suppressions locations"
ODD = st.recursive(
    st.sampled_from([None, True, -1, 0, 0.5, 9, "", "error"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(result=ODD, tool=ODD, invocations=ODD)
def test_any_shape_is_read_or_refused(result, tool, invocations):
    with suppress(Rejected):
        scanned = sarif.read(document(result, tool=tool, invocations=invocations))
        assert all(finding.level in sarif.LEVELS for finding in scanned.findings)
