"""`--include-uncommitted`: what the agent sees, and what is delivered afterwards."""

import json
import os
import shutil

import pytest

import agentrun
from agentrun._base.cancel import Cancel
from agentrun.batch.fleet import task_inputs
from agentrun.batch.fleet.artifacts import Artifacts
from agentrun.delegation.apply import fetch_result, require_committed
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.plan import plan
from agentrun.delegation.request import new_request
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from delegation.harness import regular
from support.harness import KEY, wait_for
from support.programs import ROOT

FLAG = "--include-uncommitted"


def shell(cli, script):
    cli.run("-ec", script, executable="/bin/sh").expect(0)


@pytest.mark.sandbox
def test_the_agent_and_the_checks_see_every_kind_of_uncommitted_change(cli, bare_delegation):
    delegation = bare_delegation
    names = ("staged", "both", "deleted", "moved", "tool", "file", "dir/a", "untracked.env")
    cli.repo(dict.fromkeys(names, "old\n") | {".gitattributes": "*.txt text\n"})
    head = cli.git("rev-parse", "HEAD").strip()
    shell(
        cli,
        r"""git config core.splitIndex true
        printf '*.env\n' > .gitignore; git rm -q --cached untracked.env; echo no > ignored.env
        echo yes > forced.env; git add -f forced.env
        echo new > staged; echo 1 > both; git add staged both; echo 2 > both
        rm deleted; git mv moved renamed; chmod +x tool; ln -s tool link
        rm file; mkdir file; echo in > file/inner; rm -r dir; ln -s file dir
        echo soon > intended; git add -N intended; printf 'a\r\n' > 'é [1].txt'
        git init -q nested; touch nested/x
        cd .git/hooks; printf '#!/bin/sh\ntouch hooked\n' > post-index-change; chmod +x post*""",
    )
    receipt = delegation.delegate(
        'test -z "$(git status --short)"; git log -p >/dev/null; cat both file/inner > result',
        *(FLAG, "--check", "test -x tool -a -f result"),
    )
    expected = {
        ".gitattributes": regular(b"*.txt text\n"),
        ".gitignore": regular(b"*.env\n"),
        "both": regular(b"2\n"),
        "dir": ("120000", b"file"),
        "file/inner": regular(b"in\n"),
        "forced.env": regular(b"yes\n"),
        "intended": regular(b"soon\n"),
        "link": ("120000", b"tool"),
        "renamed": regular(b"old\n"),
        "staged": regular(b"new\n"),
        "tool": ("100755", b"old\n"),
        "é [1].txt": regular(b"a\n"),
    }
    removed = {"deleted", "dir/a", "file", "moved", "untracked.env"}
    assert {*receipt["uncommitted"]} == expected.keys() - {".gitattributes"} | removed
    assert (receipt["committed_base"], receipt["changed_paths"]) == (head, ["result"])
    assert receipt["warnings"] == ["uncommitted changes are not included: nested/"]
    assert delegation.apply(receipt) == expected | {"result": regular(b"2\nin\n")}
    assert cli.git("rev-parse", f"{receipt['base']}^@").split() == [head]


@pytest.mark.sandbox
def test_what_the_sandbox_would_hide_is_not_in_the_snapshot(cli, delegation):
    files = {
        "key.txt": f"key = {KEY}\n",
        "denied/staged": "1\n",
        "vars": "A=1\n",
        "copied": "2\n",
        "cloud.json": "{}\n",
        "hidden/test.sh": "test -f done # The agent must not read this.\n",
        "plain": "3\n",
    }
    for name, text in files.items():
        cli.write(cli.cwd / name, text)
    cli.git("add", "denied")
    receipt = delegation.delegate(
        "cp copied done",
        *(FLAG, "--deny-read", "den*", "--env-file", "vars", "--copy", "copied"),
        *("--hidden-files", "hidden", "--hidden-check", "sh test.sh", "--no-proof"),
        env={"OPENAI_API_KEY": KEY, "GOOGLE_APPLICATION_CREDENTIALS": cli.cwd / "cloud.json"},
    )
    assert receipt["uncommitted"] == ["plain"]
    assert (
        "uncommitted changes are not included, since they are denied or contain a secret: "
        "cloud.json, denied/staged, hidden/test.sh, key.txt, vars"
    ) in receipt["warnings"]
    (snapshot,) = (delegation.state / "snapshots").iterdir()
    listed = cli.git("verify-pack", "-v", *snapshot.glob("objects/pack/*.idx"))
    assert listed.count(" blob ") == 1


def test_a_result_is_not_pushable_until_its_files_are_committed(cli, delegation, as_user):
    cli.write(cli.cwd / "draft", "mine\n")
    cli.git("add", "draft")
    failed = delegation.delegate("cp draft copy", FLAG, "--check", "false", code=1)
    cli.git("reset")
    cli.git("gc", "--prune=now")  # the staged blob is gone
    cli.run("gc", "--older-than", "0").expect(0)
    receipt = agentrun.verify(failed["id"], check=["cmp draft copy"], no_proof=True)
    assert (receipt.status, receipt.uncommitted) == ("pass", ("draft",))
    shown = cli.run("show", receipt.id).stdout
    assert "uncommitted changes to draft" in shown and f"{receipt.id} --working-tree" in shown

    source = Repository(str(cli.cwd), os.environ)
    with pytest.raises(agentrun.Rejected, match="to draft, which would be pushed"):
        require_committed(fetch_result(receipt, source))
    assert "your uncommitted changes to draft" in cli.run("apply", failed["id"]).expect(0).stderr

    cli.repo({"draft": "mine\n"})
    own = cli.git("rev-parse", "HEAD").strip()
    cli.repo({"later": "\n"})
    require_committed(delivery := fetch_result(receipt, source))
    assert cli.run("apply", receipt.id).expect(0).stderr == ""
    assert cli.git("rev-list", "--parents", "-1", f"agentrun/{receipt.id}").split() == [
        delivery.commit,
        own,
    ]
    assert delegation.tree(delivery.commit) == delegation.tree(receipt.transport_commit)
    cli.git("fsck", "--full")
    cli.run("gc", "--all", "--older-than", "0").expect(0)
    assert list((delegation.state / "snapshots").iterdir()) == []


def test_a_clean_checkout_needs_no_snapshot(cli, delegation):
    receipt = delegation.delegate("touch new", FLAG)
    assert (receipt["committed_base"], receipt["uncommitted"]) == (None, [])
    assert receipt["base"] == cli.git("rev-parse", "HEAD").strip()


def test_the_tasks_of_a_batch_share_one_snapshot(cli, delegation):
    cli.write(cli.cwd / "draft", "first\n")
    started, edited = cli.root / "started", cli.root / "edited"
    script = f"touch {started}; until [ -e {edited} ]; do sleep 0.02; done; grep first draft > copy"
    tasks = cli.write(cli.cwd / "t.jsonl", '{"id":"a","prompt":"A"}\n{"id":"b","prompt":"B"}')
    flags = (
        *delegation.agent(script),
        "--script",
        "demo",
        "--jobs",
        "1",
        "--out",
        cli.root / "out",
    )
    batch = cli.start("batch", tasks, FLAG, "--repo", ".", *flags)
    wait_for(lambda: started.exists() or batch.poll(), "the first agent")
    # Without a sandbox, an edit that changes the size or the time would fail the attempt.
    stamp = (cli.cwd / "draft").stat()
    cli.write(cli.cwd / "draft", "other\n")
    os.utime(cli.cwd / "draft", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    edited.touch()
    cli.finish(batch).expect(0)
    receipts = json.loads(cli.run("show", "--json").stdout)
    assert [each["uncommitted"] for each in receipts] == [["draft", "t.jsonl"]] * 2
    assert len({each["base"] for each in receipts}) == 1


def test_what_cannot_be_included_is_rejected(cli, delegation, as_user, monkeypatch):
    agent = delegation.agent("touch new")[1]

    def rejected(text, **options):
        with pytest.raises(agentrun.Rejected, match=text):
            agentrun.delegate(agent, "Go.", script="demo", include_uncommitted=True, **options)

    cli.repo({"README": "Second.\n"})
    rejected("builds on HEAD", base="HEAD~")
    cli.git("clone", "--bare", ".", cli.root / "bare")
    rejected("needs a working tree", repo=cli.root / "bare")
    with open(cli.cwd / "huge", "wb") as file:
        file.truncate(257 << 20)
    rejected("256 MiB a file.*the largest is huge")
    (cli.cwd / "huge").unlink()
    shutil.copytree(cli.cwd, cli.home, dirs_exist_ok=True)
    monkeypatch.setenv("AGENTRUN_STATE_DIR", str(cli.root / "state"))
    rejected("your home folder", repo=cli.home)
    cli.git("checkout", "-b", "other", "HEAD~")
    cli.repo({"README": "Other.\n"})
    shell(cli, "! git -c user.name=T -c user.email=t@example.com merge main")
    rejected("unresolved conflicts in README")
    assert list((cli.root / "state/snapshots").iterdir()) == []


def test_the_project_file_is_read_from_the_commit(cli, delegation):
    cli.repo({".agentrun.toml": 'check = ["test -f committed"]\n'})
    cli.write(cli.cwd / ".agentrun.toml", 'check = ["true"]\n')
    attempt = delegation.fail("touch other", FLAG)
    assert [check["command"] for check in attempt["checks"]] == ["test -f committed"]


def test_a_snapshot_that_was_merged_is_an_ordinary_commit(cli, delegation, as_user):
    cli.write(cli.cwd / "first", "")
    snapshot = (receipt := delegation.delegate("touch new", FLAG))["base"]
    cli.git("reset", "--hard", f"{agentrun.apply(receipt['id'])}~")
    cli.write(cli.cwd / "second", "")
    receipt = delegation.delegate("touch new", FLAG)
    assert (receipt["committed_base"], receipt["uncommitted"]) == (snapshot, ["second"])


def test_a_fleets_worker_gets_the_snapshot(cli, delegation, as_user):
    cli.write(cli.cwd / "draft", "mine\n")
    options = Options.parse({"agents": ["codex"], "include_uncommitted": True}, "delegate")
    task = plan(*new_request("Go.", options, load_settings(), str(cli.cwd)), here=False)
    artifacts = Artifacts(str(cli.folder("artifacts")), "batch")
    task_inputs.Uploader(artifacts, os.environ).send(task, str(cli.cwd))
    worker = cli.env | {"AGENTRUN_STATE_DIR": str(cli.folder("worker"))}
    got = task_inputs.receive(artifacts, task.id, str(cli.folder("inputs")), worker, Cancel())
    assert cli.git("show", f"{got.base}:draft", cwd=got.repo) == "mine\n"
    assert got.uncommitted == ("draft",)


def test_a_snapshot_of_the_first_format_still_applies(cli):
    state = shutil.copytree(ROOT / "fixtures/snapshots/format-1", cli.root / "state")
    cli.git("clone", state / "base.bundle", ".")
    cli.write(cli.cwd / "draft", "mine\n")
    flags = ("--working-tree", "--repo", ".")
    cli.run("apply", "164ec09959bd", *flags, env={"AGENTRUN_STATE_DIR": state}).expect(0)
    assert (cli.cwd / "draft").read_text() == "mine\nagent\n"
