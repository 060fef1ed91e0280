"""Proof and hidden checks in a batch, on this machine and on a fleet."""

from xml.etree import ElementTree

import pytest

from batch.cluster import Cluster, Temporal
from delegation.harness import receipt_of, text_of


def proofs(results):
    return {name: each["proof"] for name, each in results.items()}


def test_tasks_share_the_base_and_the_report_says_what_is_not_proven(cli, batch):
    counts = cli.folder("counts")
    check = (
        f"test -e result.txt -o -e tests/skip || {{ echo base | tee -a {counts}/runs; exit 1; }}"
    )
    batch.script("cheat", "mkdir tests; touch tests/skip")
    batch.script("idle", ":")
    batch.write("a", "b", "c", "cheat", "idle")

    results = batch.run("--check", check, "--allow-write", counts, "--jobs", "4", code=1)

    assert proofs(results) == {**dict.fromkeys("abc", "proven"), "cheat": "weakened", "idle": None}
    assert (counts / "runs").read_text() == "base\n"
    for name in "abc":
        (attempt,) = results[name]["attempts"]
        (log,) = (each["log"] for each in attempt["proof_checks"])
        assert log.startswith(attempt["folder"]) and text_of(log) == "base\n"
    assert "passed, but not proven: 1 weakened" in batch.last.stderr
    assert "4 pass, 1 no change" in batch.last.stderr
    page = (batch.out / "report.html").read_text()
    assert "Passed, but not proven" in page and "changed test files: tests/skip" in page
    assert "3 proven" in page and "1 no change" in page and "1 unavailable" not in page
    cases = {c.get("name"): c for c in ElementTree.parse(batch.out / "junit.xml").iter("testcase")}
    assert cases["cheat"].find("properties/property").attrib == {
        "name": "proof",
        "value": "weakened",
    }
    assert "review tests/skip" in cases["cheat"].find("system-out").text
    assert cases["idle"].find("failure").get("type") == "The agent changed nothing"


def hidden_terms(cli, batch):
    """The fields of a task with a hidden check, and a script that looks for it."""
    test = cli.write("hidden/tests/run", "#!/bin/sh\necho marker-of-the-file; test -e result.txt\n")
    test.chmod(0o755)
    places = f"{cli.root}/hidden {batch.file} {batch.out} {cli.root}/shared"
    look = f"grep -rhs 'marker-of-th[e]' {places} > result.txt || :"
    return {"hidden_check": "tests/run # marker-of-the-command", "hidden_files": "hidden"}, look


@pytest.mark.sandbox
def test_no_task_can_read_the_hidden_checks_of_another(cli, batch):
    terms, look = hidden_terms(cli, batch)
    batch.delegation.agent(look, "good")
    batch.write(batch.task("tested", **terms), "other")

    results = batch.run("--jobs", "1", "--allow-read", cli.root)

    assert proofs(results) == {"tested": "proven", "other": "unproven"}
    for result in results.values():
        assert batch.delegation.apply(result)["result.txt"][1] == b""
    assert not [path for path in batch.out.iterdir() if "marker-of-the" in path.read_text()]


@pytest.mark.sandbox
@pytest.mark.tool("temporal")
def test_a_fleet_gets_hidden_files_and_its_own_setup_variables(cli, batch):
    terms, look = hidden_terms(cli, batch)
    batch.delegation.agent(f'test -z "$NPM_TOKEN"; {look}', "good")
    setup = {"setup": 'test "${#NPM_TOKEN}" = 20', "setup_env": ["NPM_TOKEN"]}
    batch.write(batch.task("tested", **terms, **setup, require_proof=True))
    token = {"NPM_TOKEN": "tok-0123456789abcdef"}

    with Temporal(cli.folder("temporal")) as temporal:
        cluster = Cluster(batch, temporal)
        cluster.worker("one", env=token)
        result = batch.run(*cluster.flags("--allow-read", cli.root))["tested"]

    assert result["proof"] == "proven"
    assert batch.delegation.apply(result)["result.txt"][1] == b""
    assert "marker-of-the-file" in text_of(result["attempts"][0]["proof_checks"][0]["log"])
    assert receipt_of(cli.run("verify", result["id"], env=token).expect(0))["proof"] == "proven"
