"""What can be known of the GitHub workflows without GitHub."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from support.programs import AGENTRUN, PATH, ROOT

EXAMPLE = ROOT / "examples/github/delegate.yml"
FILES = [*sorted(ROOT.glob(".github/workflows/*.yml")), EXAMPLE]
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in FILES}
JOBS = {f"{name}.{id}": job for name, each in WORKFLOWS.items() for id, job in each["jobs"].items()}
STEPS = [step for job in JOBS.values() for step in job.get("steps", ())]


def using(action):
    steps = [step for step in STEPS if step.get("uses", "").startswith(f"{action}@")]
    assert steps
    return steps


@pytest.mark.tool("actionlint", "shellcheck")
def test_actionlint_passes():
    lint = [shutil.which("actionlint", path=PATH), *FILES]
    done = subprocess.run(lint, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_only_the_jobs_that_publish_may_write():
    assert all("write" not in each["permissions"].values() for each in WORKFLOWS.values())
    assert {
        (name, scope)
        for name, job in JOBS.items()
        for scope, level in job.get("permissions", {}).items()
        if level == "write"
    } == {
        ("release.draft", "contents"),
        ("release.pypi", "id-token"),
        ("release.image", "packages"),
        ("release.manifest", "packages"),
        ("delegate.delegate", "contents"),
    }


def test_no_checkout_keeps_the_token_and_no_input_becomes_shell_code():
    assert all(step["with"]["persist-credentials"] is False for step in using("actions/checkout"))
    assert [step for step in STEPS if "${{" in step.get("run", "")] == []


def test_artifacts_are_kept_14_days():
    assert {step["with"]["retention-days"] for step in using("actions/upload-artifact")} == {14}


def test_every_script_that_a_step_calls_can_be_run():
    commands = "\n".join(step.get("run", "") for step in STEPS)
    scripts = set(re.findall(r"\b(?:packaging|docker|scripts)/[\w.-]+", commands))
    assert len(scripts) > 5
    assert [name for name in scripts if not os.access(ROOT / name, os.X_OK)] == []


def test_every_path_that_triggers_a_release_build_exists():
    patterns = WORKFLOWS["release"][True]["pull_request"]["paths"]  # YAML reads `on` as true
    assert [pattern for pattern in patterns if not any(ROOT.glob(pattern))] == []


def test_a_draft_waits_for_every_check_and_pypi_for_its_variable():
    jobs = WORKFLOWS["release"]["jobs"]
    checks = jobs.keys() - {"version", "draft", "pypi", "image", "manifest"}
    assert set(jobs["draft"]["needs"]) == checks
    assert all("version" in jobs[name]["needs"] for name in checks)
    assert jobs["draft"]["if"] == "github.event_name == 'push' && github.ref_type == 'tag'"
    assert jobs["pypi"]["if"] == "github.event_name == 'release' && vars.PUBLISH_TO_PYPI == 'true'"


def test_ci_tries_the_oldest_python_that_the_wheel_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f">={JOBS['ci.test']['strategy']['matrix']['python'][0]}" == project["requires-python"]


@pytest.mark.cli("claude")
@pytest.mark.tool("jq", "make")
def test_the_example_delegates_in_a_shallow_clone_and_pushes_a_branch(cli):
    files = {"src/answer": "41\n", "Makefile": "test:\n\tgrep -q 42 src/answer\n"}
    origin = cli.repo(files, cli.folder("origin"))
    cli.git("clone", "--depth=1", origin.as_uri(), ".")
    cli.git("checkout", "--detach")
    (cli.bin / "agentrun").symlink_to(AGENTRUN)
    env = {
        "AGENTRUN_SCRIPT": cli.script({"run": "echo 42 > src/answer"}, {"say": "Done."}),
        "RUNNER_TEMP": cli.folder("runner"),
        "GITHUB_STEP_SUMMARY": cli.root / "summary",
        "TASK": "Correct the answer. `touch injected` $(touch injected)",
    }
    steps = {step.get("name"): step for step in JOBS["delegate.delegate"]["steps"]}
    for name in ("Delegate", "Push the branch"):
        cli.run("-eo", "pipefail", "-c", steps[name]["run"], executable="bash", env=env).expect(0)

    receipt = json.loads((cli.root / "runner/events.jsonl").read_text().splitlines()[-1])
    branch = f"agentrun/{receipt['id']}"
    assert cli.git("show", f"{branch}:src/answer", cwd=origin) == "42\n"
    assert branch in (cli.root / "summary").read_text()
    assert cli.git("status", "--short") == ""


def test_the_demo_can_install_each_pinned_npm_cli():
    pinned = json.loads((ROOT / "scripts/clis/package.json").read_text())["dependencies"]
    known = re.findall(r"\) package=(\S+) ;;", (ROOT / "scripts/setup.sh").read_text())
    assert {*known, "node"} == pinned.keys()
