"""`agentrun init` writes a file that a delegation can use, and says why a command failed."""

import json
import tomllib

import pytest

from delegation.harness import receipt_of
from project.harness import FILE, ProjectHarness

MAKEFILE = "test:\n\tgrep -q print app.py\n"


def written(project):
    return tomllib.loads((project.repo / FILE).read_text())


@pytest.mark.sandbox
@pytest.mark.tool("make")
def test_after_init_and_a_commit_a_prompt_is_enough(cli):
    cli.repo({"api/Makefile": MAKEFILE, "api/app.py": "print(1)\n", "AGENTS.md": "Be brief.\n"})
    project = ProjectHarness(cli)
    project.agent("echo 'print(2)' > api/app.py", "auto")
    said = cli.run("init", "--setup", "true", "--setup-allow-host", "@pypi").expect(0).stdout
    assert written(project) == {
        "check_dir": "api",
        "setup": ["true"],
        "setup_allow_host": ["@pypi"],
        "check": ["make test"],
        "repair": 2,
    }
    assert "Every command passed" in said and "trusted here, for: setup_allow_host" in said
    assert "add `repo_instructions = true`, so that agents read AGENTS.md" in said
    assert cli.git("status", "--porcelain") == f"?? {FILE}\n"

    project.commit((project.repo / FILE).read_text())
    done = cli.run("delegate", "--prompt", "Print 2.", env={"AGENTRUN_SCRIPT": "demo"})
    (attempt,) = receipt_of(done.expect(0))["attempts"]
    assert (attempt["profile"], attempt["checks"][0]["command"]) == ("claude-code", "make test")


def test_a_file_is_replaced_only_with_force(cli, project):
    path = cli.write(project.repo / FILE, 'check = ["true"]\nnetwork = "full"\n')
    before = path.read_text()
    assert "replace it with --force" in cli.run("init", "--check", "ls").expect(2).stderr
    assert 'check = [\n    "ls",' in cli.run("init", "--check", "ls", "--dry-run").expect(0).stdout
    assert "--working-tree`" in cli.run("init", "--only-try").expect(2).stderr
    cli.run("trust", "--working-tree").expect(0)
    assert json.loads(cli.run("init", "--only-try", "--json").expect(0).stdout)["passed"]
    assert path.read_text() == before
    for subject in ("feat: a", "fix(b): c", "docs: d"):
        cli.git("commit", "--allow-empty", "-m", subject)
    flags = ("--force", "--no-try", "--check", "false", "--path", "bin")
    cli.run("init", *flags, cwd=project.repo / "src").expect(0)
    assert (written(project)["check"], written(project)["path"]) == (["false"], ["src/bin"])
    assert written(project)["commit_convention"].startswith("Conventional Commits")


def test_a_given_check_starts_at_the_root(cli):
    cli.repo({"api/go.mod": "require a v1\n"})
    done = cli.run("init", "--dry-run", "--json", "--check", "./all.sh").expect(0)
    options = json.loads(done.stdout)["options"]
    assert (options["setup"], options.get("check_dir")) == (["cd api && go mod download"], None)


def test_the_key_belongs_to_the_setup_that_was_found(cli):
    def proposed(*flags):
        report = json.loads(cli.run("init", "--dry-run", "--json", *flags).expect(0).stdout)
        return report["options"].get("setup_key"), report["no_setup_key"]

    cli.repo({"go.mod": "require a v1\n"})
    assert "go.sum" in proposed()[0]
    assert proposed("--setup", "go generate") == (None, None)
    package = {"scripts": {"test": "true", "prepare": "tsc"}, "dependencies": {"a": "1"}}
    cli.write(cli.cwd / "package.json", json.dumps(package))
    cli.git("add", "package.json")
    cli.git("commit", "-m", "Add a package")
    assert proposed("--setup-key", "*.json") == (["*.json"], None)
    assert proposed() == (None, why := "package.json has the script `prepare`")
    assert f"setup runs for every checkout: {why}" in cli.run("init", "--no-try").expect(0).stdout


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ((), "found no way to test"),
        (("--check", "true", "--env", "API_TOKEN=made-up-0123456789"), "must not be committed"),
        (("--check", "true", "--scope", "../x"), "leaves the repository"),
    ],
)
def test_a_rejected_init_writes_nothing(cli, project, flags, told):
    assert told in cli.run("init", *flags).expect(2).stderr
    assert not (project.repo / FILE).exists() and not (project.state / "trust").exists()


@pytest.mark.sandbox
@pytest.mark.tool("curl")
def test_each_failure_comes_with_what_to_do(cli, project):
    fetch = "curl -sf https://registry.test/a"  # the sandbox's proxy refuses it
    checks = {
        fetch: 'could not reach "registry.test"; download in `setup`',
        f"{fetch} -S --noproxy '*'": "make it use the proxy",
        "no-such-program": "put it on PATH",
        "echo 1 failed; false": "if the tests also fail outside the sandbox",
    }
    flags = [word for check in checks for word in ("--check", check)]
    report = json.loads(cli.run("init", "--json", *flags).expect(1).stdout)
    assert (report["written"], report["passed"]) == (True, False)
    for failure, (command, advice) in zip(report["failures"], checks.items(), strict=True):
        assert failure["command"] == command and advice in failure["advice"]
    said = cli.run("init", "--only-try", "--setup", f"echo starting; {fetch}").expect(1).stdout
    assert "  | starting\n" in said and "add what you expect to `setup_allow_host`" in said
    assert not list(project.state.glob("init/*/trial/*/"))
