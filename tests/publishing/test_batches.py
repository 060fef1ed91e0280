"""Publishing a batch: one pull request for each task, also through a crash."""

import json
import re
import shutil
import threading

import pytest

import agentrun
from batch.harness import BatchHarness
from publishing.forges import GitHub, GitLab


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
@pytest.mark.interop
def test_each_task_gets_one_pull_request_through_a_kill(cli, forge):
    batch, bases = BatchHarness(cli), cli.root / "bases"
    cli.env |= forge.env
    cli.git("remote", "add", "origin", forge.add_repo("me/local", batch.repo))
    url = forge.add_repo("me/remote", batch.repo)
    login = f"!f() {{ echo username=oauth2; echo password={forge.token}; }}; f"
    cli.git("config", "--global", "credential.helper", login)
    cli.git("clone", batch.repo, bases)
    task = batch.task("many", repos=[str(batch.repo), url, str(bases)])
    del task["repo"]
    batch.write(task, batch.task("bad", check=["false"]))
    ran = cli.run(*batch.args("--tries", "2", "--no-proof")).expect(1)
    id = re.search(r"\[batch\] (\w+)", ran.stderr)[1]
    cli.git("config", "--global", "--unset", "credential.helper")
    report = shutil.move(batch.out, cli.root / "moved")
    killed = threading.Event()

    def kill_before_the_answer(request):
        if request.path.endswith("merge_requests") and request.body and not killed.is_set():
            answer = forge.answer(request)
            process.kill()
            killed.set()
            return answer
        return None

    forge.intercept = kill_before_the_answer
    process = cli.start("publish", id)
    assert cli.finish(process).code == -9

    done = cli.run("publish", id, "--json").expect(1)

    found = {each["task"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert {task: each["status"] for task, each in found.items()} == {
        "many/project": "unchanged",
        "many/remote": "opened",
        "many/bases": "failed",
        "bad": "skipped",
    }
    assert "is a folder" in found["many/bases"]["reason"]
    assert [pull.repo for pull in forge.pulls] == ["me/local", "me/remote"]
    again = cli.run("publish", report).expect(1)
    assert again.stdout.split() == [found[task]["url"] for task in ("many/project", "many/remote")]
    assert len(forge.pulls) == 2


def write_report(cli, *rows):
    lines = (dict(zip(("id", "task", "origin", "proof"), row, strict=True)) for row in rows)
    text = "".join(json.dumps({"status": "pass", **line}) + "\r\n\n" for line in lines)
    return cli.write("report/results.jsonl", text).parent


def test_of_several_tries_the_best_proof_wins_unless_another_was_published(site, forge, cli):
    a, b, c = (site.delegate().id for _ in range(3))
    rows = [(a, "t", "r", "weakened"), (b, "t", "r", "proven"), (c, "t", "r", "proven")]
    report = write_report(cli, *rows)
    assert [each.id for each in agentrun.publish_batch(report, dry_run=True)] == [b]
    agentrun.publish(c)
    assert [(each.id, each.status) for each in agentrun.publish_batch(report)] == [(c, "unchanged")]


@pytest.mark.interop
def test_changes_are_paced_and_a_limit_is_waited_out(site, forge, cli):
    report = write_report(cli, *((site.delegate().id, task, "r", None) for task in "ab"))
    limits = [(403, {"message": "You have exceeded a secondary rate limit"}, {"Retry-After": "2"})]
    forge.intercept = lambda r: r.path.endswith("/pulls") and r.body and limits and limits.pop()
    assert [each.status for each in agentrun.publish_batch(report)] == ["opened"] * 2
    refused, first, second = (r.time for r in forge.writes() if r.path.endswith("/pulls"))
    assert first - refused >= 2 and second - first >= 1
    with pytest.raises(agentrun.Rejected, match="several tasks in one repository"):
        agentrun.publish_batch(report, branch="one")


def test_a_token_that_names_no_server_goes_to_none_of_several(site, forge, cli, monkeypatch):
    monkeypatch.delenv("GITHUB_SERVER_URL")
    with GitHub(cli.folder("other")) as other:
        cli.git("clone", cli.cwd, clone := cli.root / "clone")
        cli.git("remote", "set-url", "origin", other.add_repo("me/shop", clone), cwd=clone)
        rows = [(site.delegate(repo=repo).id, "t", str(repo), None) for repo in (cli.cwd, clone)]
        report = write_report(cli, *rows)
        found = agentrun.publish_batch(report, forge="github")
        assert all("name its server with GITHUB_SERVER_URL" in each.reason for each in found)
        assert forge.requests == []

        monkeypatch.setenv("GITHUB_SERVER_URL", forge.url)
        found = agentrun.publish_batch(report, forge="github")
        assert [each.status for each in found] == ["opened", "failed"] and other.requests == []


def test_bad_names_and_reports_are_rejected(cli, as_user):
    for id in ("0123456789ab", "0123ffffffff"):
        cli.write(f"home/.local/state/agentrun/batch-history/{id}/batch.json", "{}")
    for name, message in (
        ("9876", "there is no batch '9876'"),
        ("0123", "several ids start with 0123"),
        ("01234", "batch 0123456789ab has not ended"),
        (cli.write("bad.jsonl", "[]"), "line 1, is not a task's result"),
    ):
        with pytest.raises(agentrun.Rejected, match=message):
            agentrun.publish_batch(name)
    assert "nothing to publish" in cli.run("publish", cli.write("empty", "")).expect(2).stderr
