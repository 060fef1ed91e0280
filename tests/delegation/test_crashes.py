"""Many delegations on one repository at once, and SIGKILL at any moment."""

import json
import os
import random
import time

import pytest

from delegation.desk import receipt_of, regular, text_of, verdicts
from support.lab import wait_for

pytestmark = pytest.mark.sandbox
KILLS = int(os.environ.get("DELEGATION_KILLS", "12"))
SETUP = ["--setup", "echo $$ > ~/.cache/$$; touch generated"]


def test_eight_at_once_all_pass_while_the_users_git_holds_its_locks(lab, desk):
    locks = [lab.write(desk.repo / ".git" / name, "") for name in ("config.lock", "index.lock")]
    before = desk.checkout()
    wait = "touch here; until [ -e go ]; do sleep 0.1; done; rm here go"
    processes = [
        lab.start(*desk.args(*desk.agent(f"{wait}; echo {n} > own"), *SETUP, "--check", "cat own"))
        for n in range(8)
    ]
    wait_for(lambda: len(list(desk.state.glob("*/*/1/workspace/here"))) == 8, "all eight agents")
    for workspace in desk.state.glob("delegations/*/1/workspace"):
        (workspace / "go").touch()
    receipts = [receipt_of(lab.finish(process).expect(0)) for process in processes]
    assert desk.checkout() == before
    assert [desk.apply(each)["own"] for each in receipts] == [
        regular(b"%d\n" % n) for n in range(8)
    ]
    assert all(lock.exists() for lock in locks)
    lab.expect_nothing_left()


def test_gc_saves_the_work_of_an_agent_whose_delegation_was_killed(lab, desk):
    lab.write(desk.repo / "local", "mine\n")
    agents = [
        *desk.agent(":"),
        *desk.agent("echo work > README; rm src/app.py; touch z; sleep 999"),
    ]
    process = lab.start(*desk.args(*agents, "--copy", "local"))
    (edit,) = wait_for(lambda: list(desk.state.glob("*/*/2/workspace/z")), "the edit")
    process.kill()
    wait_for(lambda: not lab.processes(), "every process to be gone")
    id = edit.parts[-4]
    assert "was killed; `agentrun gc`" in lab.run("show", id).expect(2).stderr
    assert lab.run("gc").expect(0).stdout.startswith("salvaged ")
    receipt = json.loads(lab.run("show", id, "--json").expect(0).stdout)
    assert verdicts(receipt) == [("unavailable", "no_change"), ("interrupted", None)]
    assert receipt["attempts"][1]["changed_paths"] == ["README", "src/app.py", "z"]
    assert "+work" in text_of(receipt["attempts"][1]["patch"]) and desk.folders() == []
    lab.expect_nothing_left()


def test_sigkill_at_any_moment_leaves_the_checkout_alone_and_nothing_that_gc_cannot_clear(
    lab, desk
):
    agents = [*desk.agent("echo stray > README"), *desk.agent("echo 2 > src/app.py")]
    args = desk.args(*agents, *SETUP, "--scope", "src/", "--check", "true")
    before, folder = desk.checkout(), desk.state / "delegations"

    def begin():
        known = len(list(folder.glob("*")))
        process = lab.start(*args)
        wait_for(lambda: len(list(folder.glob("*"))) > known, "its folder")
        return process, time.monotonic()

    lab.run(*args, "--dry-run").expect(0)
    process, began = begin()
    lab.finish(process).expect(0)
    whole, jitter = time.monotonic() - began, random.Random(KILLS)
    for slot in range(KILLS):
        process, _ = begin()
        time.sleep(whole * (slot + jitter.random()) / KILLS)
        process.kill()
        process.wait()
        assert desk.checkout() == before
    wait_for(lambda: not lab.processes(), "every process to be gone")
    edited = {
        file.parents[len(file.parts) - len(folder.parts) - 3]
        for name, text in (("README", "stray\n"), ("src/app.py", "2\n"))
        for file in folder.glob(f"*/*/workspace/{name}")
        if file.read_text() == text
    }

    lab.run("gc").expect(0)
    receipts = json.loads(lab.run("show", "--json").expect(0).stdout)
    assert len(receipts) == len(list(folder.glob("*")))
    assert "interrupted" in {receipt["status"] for receipt in receipts}
    for attempt in edited:
        patch = text_of(attempt / "change.patch")
        assert ("+stray" in patch or "+2" in patch) and "deleted file" not in patch
    passed = [receipt for receipt in receipts if receipt["status"] == "pass"]
    assert desk.folders() == ["git"] * len(passed) + ["workspace"] * len(passed)
    assert desk.checkout() == before
    assert all(desk.apply(receipt)["src/app.py"] == regular(b"2\n") for receipt in passed)
    lab.run("gc", "--all", "--older-than", "0").expect(0)
    assert list(folder.iterdir()) == list(desk.state.glob("caches/*/*")) == []
    lab.expect_nothing_left()
