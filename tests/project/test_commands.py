"""Each way to delegate or verify gets the terms of the repository's `.agentrun.toml`."""

import json

import pytest

import agentrun
from batch.cluster import Cluster, Temporal
from batch.harness import BatchHarness
from delegation.harness import receipt_of, text_of
from project.harness import FILE, ProjectHarness

FIX = "echo 'print(2)' > src/app.py"
CHECK = "grep -q 2 src/app.py"


def commands(receipt):
    return [check["command"] for check in receipt["attempts"][0]["checks"]]


@pytest.mark.sandbox
def test_setup_and_checks_start_in_the_check_dir(project):
    project.commit(check_dir="./src/", setup=["touch ready ../top"], check=["ls ready && sh t.sh"])
    receipt = project.delegate(f"test -e src/ready; {FIX}; echo 'grep 2 app.py' > src/t.sh")
    assert receipt["changed_paths"] == ["src/app.py", "src/t.sh"]
    assert receipt["proof_files"] == ["src/t.sh"]


def test_an_agents_edit_to_the_file_has_no_effect_and_is_a_test_change(cli, project):
    project.commit(check=[CHECK], tests=["spec/"])
    weaken = f"echo 'check = [\"true\"]' > {FILE}"
    assert project.fail(weaken)["failure"] == "check"
    receipt = project.delegate(f"{weaken}; {FIX}")
    assert (commands(receipt), receipt["proof_files"]) == ([CHECK], [FILE])
    project.commit(check=["false"])
    assert commands(receipt_of(cli.run("verify", receipt["id"]).expect(0))) == [CHECK]


def test_verify_takes_the_file_of_the_named_base(cli, project):
    cli.git("checkout", "-b", "topic")  # from before there was a file
    cli.write(project.repo / "src/app.py", "print(2)\n")
    project.commit(check=["true"])
    cli.git("checkout", "main")
    digest = project.commit(check=['echo "$MODE"', CHECK], env={"MODE": "strict"}, repair=2)
    verify = ("verify", "topic", "--base", "main")
    assert "cannot set `env`" in cli.run(*verify).rejection()
    receipt = receipt_of(cli.run(*verify, "--trust-project", digest).expect(0))
    assert text_of(receipt["attempts"][0]["checks"][0]["log"]) == "strict\n"
    assert (receipt["proof"], receipt["proof_files"]) == ("proven", [FILE])


def test_python_and_detached_work_get_the_terms(cli, project, as_user):
    project.config('check = ["false"]')
    project.commit(check=[CHECK])
    agent = project.agent(FIX)
    first = agentrun.delegate(agent[1], "Go.", script="demo", key="k")
    assert [check.command for check in first.attempts[0].checks] == [CHECK]

    work = cli.run("work", "create", "Fix it").expect(0).stdout.strip()
    id = (
        cli.run("work", "start", work, "delegate", "--", *project.args(*agent)[1:]).expect(0).stdout
    )
    cli.run("execution", "wait", id.strip()).expect(0)
    receipts = json.loads(cli.run("show", "--json").stdout)
    assert list(map(commands, receipts)) == [[CHECK]] * 2

    project.commit(check=["false"])  # a key compares the request, and not what HEAD has
    assert agentrun.delegate(agent[1], "Go.", script="demo", key="k").id == first.id


def test_a_dry_run_and_config_show_the_file(cli, project):
    digest = project.commit(check=[CHECK], allow_host=["@npm"])
    shown = json.loads(cli.run("config", "--json").expect(0).stdout)
    assert shown["options"]["check"] == {
        "value": [CHECK],
        "source": f"{project.repo}/{FILE}: `check`",
    }
    assert (shown["project"]["sha256"], shown["project"]["untrusted"]) == (digest, ["allow_host"])
    assert "check" not in cli.run("config", "--no-project").expect(0).stdout
    lines = cli.run(*project.args("--dry-run", "--trust-project", digest)).expect(0).stdout
    base = cli.git("rev-parse", "HEAD")[:12]
    assert f"project file: {FILE} of {base} sets check, allow_host\n" in lines
    assert f"check: {CHECK}\n" in lines and "agent claude-code: available" in lines


def test_each_task_of_a_batch_gets_the_file_of_its_repository(cli):
    batch, project = BatchHarness(cli), ProjectHarness(cli)
    batch.agent("good")
    other, unsafe = (cli.repo(cwd=cli.folder(name)) for name in ("other", "unsafe"))
    digest = project.commit(check=["test -e result.txt"], agents=["claude:good"])
    project.commit(check=["cat result.txt"], cwd=other)
    project.commit(check=["true"], network="full", cwd=unsafe)
    batch.write(
        batch.task("local", agents=None),
        batch.task("cloned", repo=f"file://{other}"),
        batch.task("unsafe", repo=str(unsafe)),
    )
    results = batch.run("--require-proof", "--trust-project", digest, code=1)
    assert [results[id]["status"] for id in ("local", "cloned")] == ["pass", "pass"]
    assert commands(results["local"]) == ["test -e result.txt"]
    assert commands(results["cloned"]) == ["cat result.txt"]
    assert "cannot set `network`" in results["unsafe"]["reason"]
    assert batch.starts().keys() == {"local", "cloned"}


@pytest.mark.interop
@pytest.mark.tool("temporal")
def test_a_fleet_gets_the_terms_and_its_workers_supply_the_variables(cli):
    batch, project = BatchHarness(cli), ProjectHarness(cli)
    check = 'test -n "$API_TOKEN" && test -e app.py'
    digest = project.commit(check=[check], check_dir="src", env=["API_TOKEN"], no_proof=True)
    batch.write("only")
    with Temporal(cli.folder("temporal")) as server:
        cluster = Cluster(batch, server)
        cluster.worker("one", env={"API_TOKEN": "made-up-0123456789"})
        results = batch.run(*cluster.flags(), "--trust-project", digest)
    assert commands(results["only"]) == [check]
