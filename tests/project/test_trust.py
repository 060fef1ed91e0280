"""A project file sets nothing unsafe unless the user trusts that content in that repository."""

import hashlib
import json
import re
import shlex

import pytest

from agentrun.delegation.project import trust
from agentrun.options.values import OPTIONS
from options.test_declarations import sample
from project.harness import FILE, planned, rejection
from support.programs import ROOT


def test_every_option_that_is_not_safe_is_rejected_by_name(project, as_user):
    needing = {n: sample(each) for n, each in OPTIONS.items() if each.in_project == "trusted"}
    assert {"sandbox", "allow_host", "env", "base_url", "service", "agents"} <= needing.keys()
    project.commit(**needing)
    named = re.findall(r"`(\w+)`", rejection(agents=["claude"], network="none"))
    assert sorted(named) == sorted(needing)


def test_the_command_in_the_rejection_trusts_that_content_there(cli, project, as_user):
    digest = project.commit(allow_host=["@npm"])
    command = shlex.split(re.search("`(agentrun trust .*)`", rejection())[1])[1:]
    assert '\nallow_host = ["@npm"]' in cli.run(*command, "--dry-run").expect(0).stdout
    assert f"--trust-project {digest}" in rejection()

    cli.run(*command, cwd=cli.home).expect(0)
    assert planned().options.allow_host == ("@npm",)
    cli.git("worktree", "add", cli.root / "linked")
    assert planned(repo=cli.root / "linked").options.allow_host == ("@npm",)
    cli.git("clone", project.repo, cli.root / "clone")
    assert "is not trusted" in rejection(repo=cli.root / "clone")
    project.commit((project.repo / FILE).read_text() + "# edited\n")
    assert "is not trusted" in rejection()

    (listed,) = json.loads(cli.run("trust", "--list", "--json").expect(0).stdout)
    assert (listed["git_dir"], listed["sha256"]) == (f"{project.repo}/.git", digest)
    assert planned(base="HEAD~")
    cli.run("trust", "--revoke").expect(0)
    assert "is not trusted" in rejection(base="HEAD~")


def test_a_digest_needs_no_stored_state(project, as_user, monkeypatch):
    digest = project.commit(env={"MODE": "test"})
    assert "is not trusted" in rejection(trust_project="0" * 64)
    monkeypatch.setenv("AGENTRUN_TRUST_PROJECT", f"{'0' * 64},{digest.upper()}")
    assert planned().options.env == ("MODE=test",)
    assert not (project.state / trust.FOLDER).exists()
    project.commit(env={"MODE": "test"}, trust_project=digest)
    assert "`trust_project` cannot be set by a repository" in rejection()


def test_a_repository_cannot_bring_its_own_records(cli, project):
    project.commit(network="full")
    done = cli.run("trust", env={"AGENTRUN_STATE_DIR": project.repo / "state"}).expect(2)
    assert "is inside the repository" in done.stderr


def test_a_record_of_format_1_is_read_and_no_other_is(project, as_user):
    digest, git_dir = project.commit("network = 'full'\n"), f"{project.repo}/.git"
    (fixture,) = (ROOT / "fixtures/trust/format-1").glob("*.json")

    def name(git_dir):
        return hashlib.sha256(f"{git_dir}\0{digest}".encode()).hexdigest() + ".json"

    assert fixture.name == name("/home/me/shop/.git")
    text = fixture.read_text().replace("/home/me/shop/.git", git_dir)
    path = project.cli.write(project.state / "trust" / name(git_dir), text)
    assert planned().options.network == "full"
    for other in (text.replace('"format": 1', '"format": 2'), fixture.read_text(), "[]", "{"):
        path.write_text(other)
        assert "is not trusted" in rejection()


@pytest.mark.sandbox
def test_no_sandbox_can_change_the_records(cli, project):
    project.commit(network="full")
    cli.run("trust").expect(0)
    (record,) = (folder := project.state / trust.FOLDER).iterdir()
    before = record.read_bytes()
    script = f"touch ~/x {cli.home}/made; cat {record}; rm {record}; touch {folder}/new.json; true"
    assert "sha256" not in cli.sh(script, "--allow-write", cli.home).expect(0).stdout
    assert (cli.home / "made").exists()
    assert (list(folder.iterdir()), record.read_bytes()) == ([record], before)
