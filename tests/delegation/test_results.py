"""`show`, `apply` and `gc`, and receipts from another version or machine."""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import agentrun
from delegation.desk import regular
from support.programs import ROOT

FIXTURE = ROOT / "fixtures/receipts/format-1"


def test_apply_makes_a_branch_once_and_overwrites_nothing(lab, desk, as_user):
    id = desk.delegate("echo 2 > src/app.py")["id"]
    lab.git("branch", "taken")
    lab.git("checkout", "--orphan", "unborn")
    index = (desk.repo / ".git/index").read_bytes()
    for name in ("taken", "main", "unborn", "taken/below", "a..b", "-f", "HEAD", "@{-1}", ""):
        with pytest.raises(agentrun.Rejected):
            agentrun.apply(id, branch=name)
    assert [agentrun.apply(id[:4], branch="größe/fix") for _ in range(2)] == ["größe/fix"] * 2
    assert lab.git("branch", "--format=%(refname:short)").split() == ["größe/fix", "main", "taken"]
    assert lab.git("rev-parse", "taken") == lab.git("rev-parse", "größe/fix~")
    assert (desk.repo / ".git/index").read_bytes() == index
    assert (desk.repo / "src/app.py").read_text() == "print(1)\n"
    assert not (desk.repo / ".git/FETCH_HEAD").exists()
    assert lab.run("show").stdout.endswith("  pass  project: Do the task.  (applied)\n")
    assert "there is no delegation" in lab.run("show", "../x").expect(2).stderr


@pytest.mark.parametrize("elsewhere", [None, "/dev/shm"], ids=["same disk", "another disk"])
def test_a_result_outlasts_the_loss_of_its_base(lab, desk, elsewhere):
    lab.git("checkout", "-b", "topic")
    lab.repo({"topic": "one\n"})
    lab.repo({"topic": "two\n"})
    expected = desk.tree("HEAD") | {"new": regular(b"")}
    with ExitStack() as stack:
        if elsewhere:
            if not os.path.isdir(elsewhere):
                pytest.skip("there is no second file system")
            state = stack.enter_context(tempfile.TemporaryDirectory(dir=elsewhere))
            lab.env["AGENTRUN_STATE_DIR"] = state
        receipt = desk.delegate("touch new")
        lab.git("checkout", "main")
        lab.git("branch", "-D", "topic")
        lab.git("reflog", "expire", "--expire=now", "--all")
        lab.git("gc", "--prune=now")
        assert receipt["base"] not in lab.git("cat-file", "--batch-check", "--batch-all-objects")
        assert lab.git("status", "--porcelain", cwd=receipt["workspace"]) == "?? new\n"
        lab.run("gc", "--older-than", "0").expect(0)
        assert desk.apply(receipt) == expected
    lab.git("fsck", "--full")


def test_gc_takes_old_workspaces_and_a_result_only_when_told_to(lab, desk):
    applied, waiting = desk.delegate("touch a"), desk.delegate("touch b")
    desk.fail("touch c", "--check", "false")
    desk.apply(applied)

    def gc(*args):
        return [line.split()[0] for line in lab.run("gc", *args).expect(0).stdout.splitlines()]

    assert gc() == gc("--all", "--older-than", "1h") == []
    assert set(gc("--older-than", "0", "--dry-run")) == {"would"} and len(desk.folders()) == 4
    assert sorted(gc("--older-than", "0")) == ["kept", "removed", "removed", "removed"]
    assert desk.folders() == ["git"]
    listed = json.loads(lab.run("show", "--json").stdout)
    assert [receipt["workspace"] for receipt in listed] == [None] * 3
    assert "b" in desk.apply(waiting)
    assert gc("--all", "--older-than", "0") == ["removed"] * 3
    assert list(desk.state.glob("delegations/*")) == []
    assert "is no age" in lab.run("gc", "--older-than", "soon").expect(2).stderr


def test_opens_and_applies_a_receipt_of_format_1(lab, bare_desk):
    """The fixture was written by the first release. It must never be written anew."""
    shutil.copytree(FIXTURE / "delegations", bare_desk.state / "delegations")
    (stored,) = bare_desk.state.glob("delegations/*/receipt.json")
    written = json.loads(stored.read_text())
    lab.git("clone", FIXTURE / "base.bundle", ".")
    receipt = json.loads(lab.run("show", written["id"], "--json").expect(0).stdout)
    moved = ("attempts", "workspace")
    assert all(receipt[name] == written[name] for name in written if name not in moved)
    assert [each["verdict"] for each in receipt["attempts"]] == ["unavailable", "failed", "pass"]
    assert Path(receipt["attempts"][2]["earlier_checks"][0]["log"]).read_text() == "not yet\n"
    assert "after 1 repair" in lab.run("show", written["id"]).expect(0).stdout
    assert "+print(2)" in lab.run("show", written["id"], "--diff").expect(0).stdout
    branch = lab.run("apply", written["id"], "--repo", ".").expect(0).stdout.strip()
    assert lab.git("rev-parse", branch).strip() == written["transport_commit"]

    for change, cause in (({"format": 2}, "a newer agentrun"), ({"attempts": 3}, "is damaged")):
        stored.write_text(json.dumps(written | change))
        assert cause in lab.run("show", written["id"]).expect(2).stderr
        assert cause in lab.run("gc", "--older-than", "0").expect(0).stdout
