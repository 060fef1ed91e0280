"""Delegation from Python, in the ledger, and as single attempts on another machine."""

import json
import subprocess
import sys

import pytest

import agentrun
from agentrun.delegation.attempt.run import run_attempt
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.fallback import conclude
from agentrun.delegation.plan import plan
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.request import new_request
from agentrun.delegation.task import Task
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from agentrun.work import Ledger
from delegation.harness import events_of, receipt_of, regular, text_of
from support.harness import wait_for

TOKEN = "tok-0123456789-abcdefghij"
WAITS = "echo work > new; until [ -e go ]; do sleep 0.05; done; rm go"


def test_the_python_call_gives_events_and_a_receipt(cli, delegation, as_user):
    _, name = delegation.agent('echo "$prompt" > told.txt')
    seen = []
    receipt = agentrun.delegate(
        name, "Go.", script="demo", scope=["told.txt"], check=["cat told.txt"], on_event=seen.append
    )
    assert [event.type for event in seen] == ["start", "prompt", "end", "receipt"]
    assert (receipt.status, receipt.changed_paths, receipt.exit_code) == ("pass", ("told.txt",), 0)
    assert seen[-1] == receipt == agentrun.show(receipt.id)
    assert all(part in text_of(receipt.passed.checks[0].log) for part in ("Go.", " cat told"))
    assert cli.git("rev-parse", agentrun.apply(receipt.id)).strip() == receipt.transport_commit


def test_an_exception_from_a_callback_stops_it_and_the_work_is_saved(cli, delegation, as_user):
    def refuse(event):
        wait_for(lambda: list(delegation.state.glob("*/*/1/workspace/new")), "the edit")
        raise KeyError

    with pytest.raises(KeyError):
        agentrun.delegate(delegation.agent(WAITS)[1], "Go.", script="demo", on_event=refuse)
    (folder,) = delegation.state.glob("delegations/*")
    assert agentrun.show(folder.name).attempts[0].changed_paths == ("new",)


def test_a_task_and_its_result_travel_as_json_and_a_bundle_without_a_secret(
    cli, delegation, as_user
):
    _, name = delegation.agent('test "$MODE" = ci; echo ${#API_TOKEN} > length')
    given = {"agents": [name], "script": "demo", "env": {"MODE": "ci", "API_TOKEN": TOKEN}}
    options = Options.parse(given, "delegate")
    task = plan(*new_request("Go.", options, load_settings(), str(delegation.repo)), here=False)
    sent = json.dumps(task.to_dict())
    assert TOKEN not in sent and Task.from_dict(json.loads(sent)).to_dict() == task.to_dict()

    cli.git("clone", "--bare", ".", mirror := str(cli.root / "mirror"))
    worker = cli.env | {"AGENTRUN_STATE_DIR": str(cli.root / "worker"), "API_TOKEN": "the worker's"}
    made = run_attempt(task.with_options(repo=mirror), name, DelegationContext(environ=worker))
    returned = Attempt.from_dict(json.loads(json.dumps(made.to_dict())))
    assert returned == made and conclude(task, [returned]).status == "pass"
    cli.git("fetch", returned.bundle, "result")
    assert delegation.tree(returned.transport_commit)["length"] == regular(b"12\n")
    assert not delegation.state.exists()


def test_the_policy_can_be_imported_where_no_io_is_allowed():
    code = "import sys, agentrun.delegation.fallback; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"subprocess", "socket", "agentrun.runner"} & set(loaded.stdout.split())


def test_a_key_gives_the_same_receipt_again_and_starts_nothing(cli, delegation):
    with Ledger(delegation.state) as ledger:
        work = ledger.create("Ship it").id
        args = delegation.args(*delegation.agent("touch a"), "--work", work[:6], "--key", "k")
        first = receipt_of(cli.run(*args).expect(0))
        cli.git("commit", "--allow-empty", "-m", "Move on")
        again = cli.run(*args).expect(0)
        assert receipt_of(again) == first and events_of(again, "start") == []
        assert "key" in cli.run(*args, "--check", "true").rejection()
        shown = ledger.show(work)
    (execution,) = shown.executions
    assert (execution.provider, execution.projection.outcome) == ("delegate", "succeeded")
    refs = {(ref.type, ref.native_id) for ref in execution.refs}
    assert refs >= {("RunRef", first["id"]), ("ArtifactRef", first["transport_commit"])}
    assert ("WorkspaceRef", first["workspace"]) in refs and shown.state == "open"
    text = cli.run("work", "show", work).expect(0).stdout
    assert f"{first['transport_commit']} file:" in text and text.count("receipt.json") == 1


def test_a_dry_run_rejects_what_the_ledger_would(cli, delegation):
    args = delegation.args(*delegation.agent(":"), "--dry-run")
    with Ledger(delegation.state) as ledger:
        work = ledger.complete(ledger.create("Ship it").id).id
    assert "unknown Work" in cli.run(*args, "--work", "none").rejection()
    assert "is completed" in cli.run(*args, "--work", work).rejection()
    assert "add --key" in cli.run(*args, "--rerun").rejection()


def test_a_killed_delegation_is_unknown_and_runs_again_only_when_asked(cli, delegation):
    args = delegation.args(*delegation.agent(WAITS, "patient"), "--key", "nightly")
    process = cli.start(*args)
    wait_for(lambda: list(delegation.state.glob("*/*/1/workspace/new")), "the edit")
    process.kill()
    process.wait()
    assert "add --rerun" in cli.run(*args).rejection()
    delegation.agent("touch a", "patient")
    assert receipt_of(cli.run(*args, "--rerun").expect(0))["changed_paths"] == ["a"]


def test_the_provider_runs_detached_and_can_be_cancelled(cli, delegation, as_user):
    with Ledger() as ledger:
        work = ledger.create("Ship it").id
        with pytest.raises(agentrun.Rejected, match="leaves the repository"):
            ledger.start(
                work, "delegate", delegation.args("--agent", "claude", "--scope", "..")[1:]
            )
        args = delegation.args(
            *delegation.agent("touch a"), "--check", "false", "--env", f"API_TOKEN={TOKEN}"
        )
        failed = ledger.wait(ledger.start(work, "delegate", args[1:]).id, timeout=120)
        log = b"".join(chunk for _, chunk in ledger.logs(failed.id)).decode()
        assert failed.projection.outcome == "failed" and "[check] failed false exited 1" in log
        assert failed.latest.detail == "failed (check)"

        waiting = ledger.start(work, "delegate", delegation.args(*delegation.agent(WAITS))[1:])
        wait_for(lambda: list(delegation.state.glob("*/*/1/workspace/new")), "the edit")
        cancelled = ledger.cancel(waiting.id)
        assert (
            cancelled.projection.outcome == "cancelled" and len(ledger.show(work).executions) == 2
        )
    id = next(ref.native_id for ref in cancelled.refs if ref.type == "RunRef")
    assert agentrun.show(id).attempts[0].changed_paths == ("new",)
    files = (path for path in delegation.state.rglob("*") if path.is_file())
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)
