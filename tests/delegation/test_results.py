"""`show`, `apply` and `gc`, and receipts from another version or machine."""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pytest

import agentrun
from delegation.harness import regular
from support.programs import ROOT

FIXTURE = ROOT / "fixtures/receipts/format-1"


def test_apply_makes_a_branch_once_and_overwrites_nothing(cli, delegation, as_user):
    id = delegation.delegate("echo 2 > src/app.py")["id"]
    cli.git("branch", "taken")
    cli.git("checkout", "--orphan", "unborn")
    index = (delegation.repo / ".git/index").read_bytes()
    for name in ("taken", "main", "unborn", "taken/below", "a..b", "-f", "HEAD", "@{-1}", ""):
        with pytest.raises(agentrun.Rejected):
            agentrun.apply(id, branch=name)
    assert [agentrun.apply(id[:4], branch="größe/fix") for _ in range(2)] == ["größe/fix"] * 2
    assert cli.git("branch", "--format=%(refname:short)").split() == ["größe/fix", "main", "taken"]
    assert cli.git("rev-parse", "taken") == cli.git("rev-parse", "größe/fix~")
    assert (delegation.repo / ".git/index").read_bytes() == index
    assert (delegation.repo / "src/app.py").read_text() == "print(1)\n"
    assert not (delegation.repo / ".git/FETCH_HEAD").exists()
    assert cli.run("show").stdout.endswith("  pass  project: Do the task.  (unproven)  (applied)\n")
    assert "there is no delegation" in cli.run("show", "../x").expect(2).stderr


@pytest.mark.parametrize("elsewhere", [None, "/dev/shm"], ids=["same disk", "another disk"])
def test_a_result_outlasts_the_loss_of_its_base(cli, delegation, elsewhere):
    cli.git("checkout", "-b", "topic")
    cli.repo({"topic": "one\n"})
    cli.repo({"topic": "two\n"})
    expected = delegation.tree("HEAD") | {"new": regular(b"")}
    with ExitStack() as stack:
        if elsewhere:
            if not os.path.isdir(elsewhere):
                pytest.skip("there is no second file system")
            state = stack.enter_context(tempfile.TemporaryDirectory(dir=elsewhere))
            cli.env["AGENTRUN_STATE_DIR"] = state
        receipt = delegation.delegate("touch new")
        cli.git("checkout", "main")
        cli.git("branch", "-D", "topic")
        cli.git("reflog", "expire", "--expire=now", "--all")
        cli.git("gc", "--prune=now")
        assert receipt["base"] not in cli.git("cat-file", "--batch-check", "--batch-all-objects")
        assert cli.git("status", "--porcelain", cwd=receipt["workspace"]) == "?? new\n"
        cli.run("gc", "--older-than", "0").expect(0)
        assert delegation.apply(receipt) == expected
    cli.git("fsck", "--full")


def test_gc_takes_old_workspaces_and_a_result_only_when_told_to(cli, delegation):
    applied, waiting = delegation.delegate("touch a"), delegation.delegate("touch b")
    delegation.fail("touch c", "--check", "false")
    delegation.apply(applied)

    def gc(*args):
        return [line.split()[0] for line in cli.run("gc", *args).expect(0).stdout.splitlines()]

    assert gc() == gc("--all", "--older-than", "1h") == []
    assert set(gc("--older-than", "0", "--dry-run")) == {"would"} and len(delegation.folders()) == 4
    assert sorted(gc("--older-than", "0")) == ["kept", "removed", "removed", "removed"]
    assert delegation.folders() == ["git"]
    listed = json.loads(cli.run("show", "--json").stdout)
    assert [receipt["workspace"] for receipt in listed] == [None] * 3
    assert "b" in delegation.apply(waiting)
    assert gc("--all", "--older-than", "0") == ["removed"] * 7  # 3 results, 3 transcripts, history
    assert list(delegation.state.glob("delegations/*")) == []
    assert list(delegation.state.glob("history/*/kept")) == []
    assert "is not an age" in cli.run("gc", "--older-than", "soon").expect(2).stderr
    assert "nothing to remove is older than 7d" in cli.run("gc", "--dry-run").expect(0).stderr
    assert cli.run("gc").expect(0).stderr == ""


def test_opens_and_applies_a_receipt_of_format_1(cli, bare_delegation):
    """The fixture was written by the first release. It must never be rewritten."""
    shutil.copytree(FIXTURE / "delegations", bare_delegation.state / "delegations")
    (stored,) = bare_delegation.state.glob("delegations/*/receipt.json")
    written = json.loads(stored.read_text())
    cli.git("clone", FIXTURE / "base.bundle", ".")
    receipt = json.loads(cli.run("show", written["id"], "--json").expect(0).stdout)
    moved = ("attempts", "workspace")
    assert all(receipt[name] == written[name] for name in written if name not in moved)
    assert [each["verdict"] for each in receipt["attempts"]] == ["unavailable", "failed", "pass"]
    assert Path(receipt["attempts"][2]["earlier_checks"][0]["log"]).read_text() == "not yet\n"
    assert "after 1 repair" in cli.run("show", written["id"]).expect(0).stdout
    assert "+print(2)" in cli.run("show", written["id"], "--diff").expect(0).stdout
    branch = cli.run("apply", written["id"], "--repo", ".").expect(0).stdout.strip()
    assert cli.git("rev-parse", branch).strip() == written["transport_commit"]

    for change, cause in (
        ({"format": 2}, "a newer agentrun"),
        ({"attempts": 3}, "is damaged"),
        ({"status": "great"}, "is damaged"),
        ({"usage": {"input_tokens": "many"}}, "is damaged"),
    ):
        stored.write_text(json.dumps(written | change))
        assert cause in cli.run("show", written["id"]).expect(2).stderr
        assert cause in cli.run("gc", "--older-than", "0").expect(0).stdout


def test_a_receipt_is_read_whole_and_fields_of_a_later_version_are_ignored():
    (stored,) = FIXTURE.glob("delegations/*/receipt.json")
    written = json.loads(stored.read_text()) | {"repo": os.fsdecode(b"/caf\xe9")}
    receipt = agentrun.Receipt.from_dict(written | {"added_later": 1})
    assert with_fields_of(written, json.loads(json.dumps(asdict(receipt)))) == written


def with_fields_of(old, new):
    """`new` without the fields that were added after `old` was written."""
    if isinstance(old, dict):
        return {name: with_fields_of(value, new[name]) for name, value in old.items()}
    if isinstance(old, list):
        return [with_fields_of(*pair) for pair in zip(old, new, strict=True)]
    return new
