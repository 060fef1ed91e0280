"""A workspace's repository: the user's refs can be named in it, and its settings can be changed."""

import json
import os
import shutil

import pytest

from batch.cluster import Cluster, Temporal
from batch.harness import BatchHarness, statuses
from delegation.harness import regular, text_of
from support.programs import PATH


def add_a_remote(cli):
    """origin has the first commit, and a branch whose commit the base does not contain."""
    cli.git("checkout", "-b", "other")
    cli.repo({"other": "elsewhere\n"})
    cli.git("checkout", "main")
    cli.git("clone", "--bare", ".", remote := cli.root / "remote.git")
    cli.git("remote", "add", "origin", remote)
    cli.git("fetch", "origin")
    cli.git("remote", "set-head", "origin", "main")
    return remote


NAME_THEM = (
    "git diff --check origin/main && git diff main origin/HEAD && git show origin/other:other"
)


@pytest.mark.sandbox
def test_the_users_branches_can_be_named_by_the_agent_and_by_checks(cli, delegation):
    add_a_remote(cli)
    for name in ("agentrun", os.fsdecode(b"caf\xe9")):
        cli.git("branch", name)
    script = (
        f"{NAME_THEM}; git symbolic-ref refs/remotes/origin/HEAD > head; git commit -qm A README"
    )
    script = (
        f"echo more >> README; git branch -D other; git rev-parse caf$(printf '\\351'); {script}"
    )
    receipt = delegation.delegate(script, "--check", f"{NAME_THEM} && git rev-parse other")
    assert text_of(f"{receipt['workspace']}/head") == "refs/remotes/origin/main\n"
    attempt = delegation.fail("echo 'space ' > README", "--check", "git diff --check origin/main")
    assert attempt["checks"][0]["exit_code"] == 2


def test_the_branches_of_a_url_can_be_named_in_a_batch(cli):
    batch = BatchHarness(cli)
    batch.write(batch.task("url", repo=f"file://{add_a_remote(cli)}", check=NAME_THEM))
    assert statuses(batch.run()) == {"url": "pass"}


@pytest.mark.tool("temporal")
def test_branches_can_be_named_on_a_worker(cli):
    batch = BatchHarness(cli)
    url = batch.task("url", repo=f"file://{add_a_remote(cli)}", check=NAME_THEM)
    batch.write(url, batch.task("local", check=f"{NAME_THEM} && git show other:other"))
    with Temporal(cli.folder("temporal")) as temporal:
        cluster = Cluster(batch, temporal)
        cluster.worker("one")
        results = batch.run(*cluster.flags("--env", "DB_PASS=made-up-4f9Xq27"))
    assert statuses(results) == {"url": "pass", "local": "pass"}
    assert "DB_PASS contains a secret, which is sent" in batch.last.stderr
    assert not (cluster.state("one") / "history").exists()


@pytest.mark.sandbox
@pytest.mark.tool("npm")
def test_npm_install_may_set_the_hooks_path(cli, bare_delegation):
    package = {"scripts": {"prepare": "git config core.hooksPath .githooks"}}
    cli.write(cli.cwd / ".githooks/pre-commit", "#!/bin/sh\ntouch hook-ran\n").chmod(0o755)
    cli.repo({"package.json": json.dumps(package), "index.js": ""})
    terms = ["--path", os.path.dirname(shutil.which("npm", path=PATH)), "--network", "none"]
    terms += ["--setup", "npm install --offline --no-audit --no-update-notifier"]
    terms += ["--check", 'test "$(git config core.hooksPath)" = .githooks']
    script = "echo 1 > index.js; git commit -qam One; rm hook-ran; git config user.name Agent"
    receipt = bare_delegation.delegate(script, *terms)
    assert receipt["changed_paths"] == ["index.js"]
    cli.git("commit", "--allow-empty", "-m", "By the user", cwd=receipt["workspace"])
    assert not os.path.exists(f"{receipt['workspace']}/hook-ran")


TRAP = "git config core.fsmonitor 'touch {sprung}'"


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "script",
    [
        f"{TRAP}; chmod 500 .git",
        f"{TRAP}; mv .git build; echo 'gitdir: build' > .git",
        f"{TRAP}; mv .git build; ln -s build .git",
        f"git clone -q . build; git add -f build; cd build; {TRAP}",
    ],
    ids=["read-only", "pointer", "link", "nested"],
)
def test_the_users_git_runs_nothing_of_the_agents_in_a_kept_workspace(cli, delegation, script):
    sprung = cli.root / "sprung"
    receipt = delegation.delegate(f"touch new; {script.format(sprung=sprung)}")
    status = ["-c", "git status"]
    cli.run(*status, executable="/bin/sh", cwd=receipt["workspace"])
    assert not sprung.exists()


@pytest.mark.sandbox
def test_a_later_run_in_a_kept_workspace_is_guarded_like_any_other(cli, delegation):
    workspace = delegation.delegate("touch new")["workspace"]
    cli.sh("echo >> new && ! echo >> .git/config", cwd=workspace).expect(0)


def test_a_file_that_both_setup_and_the_agent_changed_gets_a_warning(delegation):
    setup = "echo setup | tee -a README src/app.py .gitignore"
    receipt = delegation.delegate("echo agent >> README; rm .gitignore", "--setup", setup)
    (warning,) = (each for each in receipt["warnings"] if "setup" in each)
    assert warning.endswith("setup's edits to files that the agent edited too: README")
    assert delegation.apply(receipt)["README"] == regular(b"A project.\nsetup\nagent\n")
