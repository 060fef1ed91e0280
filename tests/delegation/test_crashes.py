"""Many delegations on one repository at once, and SIGKILL at any moment."""

import json
import os
import random
import time

import pytest

from delegation.harness import receipt_of, regular, text_of, verdicts
from support.harness import wait_for

pytestmark = pytest.mark.sandbox
KILLS = int(os.environ.get("DELEGATION_KILLS", "12"))
SETUP = ["--setup", "echo $$ > ~/.cache/$$; touch generated"]


def test_eight_at_once_all_pass_while_the_users_git_holds_its_locks(cli, delegation):
    locks = [
        cli.write(delegation.repo / ".git" / name, "") for name in ("config.lock", "index.lock")
    ]
    before = delegation.checkout()
    wait = "touch here; until [ -e go ]; do sleep 0.1; done; rm here go"
    processes = [
        cli.start(
            *delegation.args(
                *delegation.agent(f"{wait}; echo {n} > own"), *SETUP, "--check", "cat own"
            )
        )
        for n in range(8)
    ]
    wait_for(
        lambda: len(list(delegation.state.glob("*/*/1/workspace/here"))) == 8, "all eight agents"
    )
    for workspace in delegation.state.glob("delegations/*/1/workspace"):
        (workspace / "go").touch()
    receipts = [receipt_of(cli.finish(process).expect(0)) for process in processes]
    assert delegation.checkout() == before
    assert [delegation.apply(each)["own"] for each in receipts] == [
        regular(b"%d\n" % n) for n in range(8)
    ]
    assert all(lock.exists() for lock in locks)
    cli.expect_nothing_left()


def test_gc_saves_the_work_of_an_agent_whose_delegation_was_killed(cli, delegation):
    cli.write(delegation.repo / "local", "mine\n")
    agents = [
        *delegation.agent(":"),
        *delegation.agent("echo work > README; rm src/app.py; touch z; sleep 999"),
    ]
    process = cli.start(*delegation.args(*agents, "--copy", "local"))
    (edit,) = wait_for(lambda: list(delegation.state.glob("*/*/2/workspace/z")), "the edit")
    process.kill()
    wait_for(lambda: not cli.processes(), "every process to be gone")
    id = edit.parts[-4]
    assert "was killed; `agentrun gc`" in cli.run("show", id).expect(2).stderr
    assert cli.run("gc").expect(0).stdout.startswith("salvaged ")
    receipt = json.loads(cli.run("show", id, "--json").expect(0).stdout)
    assert verdicts(receipt) == [("unavailable", "no_change"), ("interrupted", None)]
    assert receipt["attempts"][1]["changed_paths"] == ["README", "src/app.py", "z"]
    assert "+work" in text_of(receipt["attempts"][1]["patch"]) and delegation.folders() == []
    cli.expect_nothing_left()


def test_the_patch_that_gc_saves_is_redacted_although_gc_was_never_given_the_secret(
    cli, delegation
):
    secret = "ghp_madeUp0123456789"
    agent = delegation.agent('echo "token = $GH_TOKEN" > README; touch "$GH_TOKEN" z; sleep 999')
    process = cli.start(*delegation.args(*agent, "--env", f"GH_TOKEN={secret}"))
    (edit,) = wait_for(lambda: list(delegation.state.glob("*/*/1/workspace/z")), "the edit")
    process.kill()
    wait_for(lambda: not cli.processes(), "every process to be gone")

    def records():
        files = (path for path in delegation.state.rglob("*") if "workspace" not in path.parts)
        return b"".join(path.read_bytes() for path in files if path.is_file())

    assert secret.encode() not in records()
    cli.run("gc").expect(0)
    (attempt,) = json.loads(cli.run("show", edit.parts[-4], "--json").stdout)["attempts"]
    assert "+token = [redacted]" in text_of(attempt["patch"])
    assert attempt["changed_paths"] == ["README", "[redacted]", "z"]
    assert secret.encode() not in records() and delegation.folders() == ["git", "workspace"]
    assert text_of(f"{attempt['workspace']}/README") == f"token = {secret}\n"


def test_sigkill_at_any_moment_leaves_the_checkout_alone_and_nothing_that_gc_cannot_clear(
    cli, delegation
):
    agents = [*delegation.agent("echo stray > README"), *delegation.agent("echo 2 > src/app.py")]
    args = delegation.args(*agents, *SETUP, "--scope", "src/", "--check", "true")
    before, folder = delegation.checkout(), delegation.state / "delegations"

    def begin():
        known = len(list(folder.glob("*")))
        process = cli.start(*args)
        wait_for(lambda: len(list(folder.glob("*"))) > known, "its folder")
        return process, time.monotonic()

    cli.run(*args, "--dry-run").expect(0)
    process, began = begin()
    cli.finish(process).expect(0)
    whole, jitter = time.monotonic() - began, random.Random(KILLS)
    for slot in range(KILLS):
        process, _ = begin()
        time.sleep(whole * (slot + jitter.random()) / KILLS)
        process.kill()
        process.wait()
        assert delegation.checkout() == before
    wait_for(lambda: not cli.processes(), "every process to be gone")
    edited = {
        file.parents[len(file.parts) - len(folder.parts) - 3]
        for name, text in (("README", "stray\n"), ("src/app.py", "2\n"))
        for file in folder.glob(f"*/*/workspace/{name}")
        if file.read_text() == text
    }

    cli.run("gc").expect(0)
    receipts = json.loads(cli.run("show", "--json").expect(0).stdout)
    assert len(receipts) == len(list(folder.glob("*")))
    assert "interrupted" in {receipt["status"] for receipt in receipts}
    for attempt in edited:
        patch = text_of(attempt / "change.patch")
        assert ("+stray" in patch or "+2" in patch) and "deleted file" not in patch
    passed = [receipt for receipt in receipts if receipt["status"] == "pass"]
    assert delegation.folders() == ["git"] * len(passed) + ["workspace"] * len(passed)
    assert delegation.checkout() == before
    assert all(delegation.apply(receipt)["src/app.py"] == regular(b"2\n") for receipt in passed)
    cli.run("gc", "--all", "--older-than", "0").expect(0)
    assert list(folder.iterdir()) == list(delegation.state.glob("caches/*/*")) == []
    cli.expect_nothing_left()
