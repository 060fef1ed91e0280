"""What can be known of the GitHub workflows without GitHub."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from support.programs import PATH, ROOT

EXAMPLES = sorted(ROOT.glob("examples/github/*.yml"))
FILES = [*sorted(ROOT.glob(".github/workflows/*.yml")), *EXAMPLES]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in FILES}
JOBS = {f"{name}.{id}": job for name, each in WORKFLOWS.items() for id, job in each["jobs"].items()}
STEPS = [step for job in JOBS.values() for step in job.get("steps", ())]
STEPS += ACTION["runs"]["steps"]


def using(action):
    steps = [step for step in STEPS if step.get("uses", "").startswith(f"{action}@")]
    assert steps
    return steps


def findings(program, *args, cwd=ROOT):
    argv = [shutil.which(program, path=PATH), *args]
    done = subprocess.run(argv, cwd=cwd, env={"PATH": PATH}, capture_output=True, text=True)
    return done.stdout + done.stderr + str(done.returncode) if done.returncode else ""


@pytest.mark.tool("actionlint", "shellcheck")
def test_actionlint_passes():
    assert findings("actionlint", *FILES) == ""


@pytest.mark.tool("actionlint", "shellcheck")
def test_actionlint_passes_on_the_action_and_on_its_uses(tmp_path):
    """It checks the inputs and outputs only of a local action, and steps only in a workflow."""
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (folder := tmp_path / ".github/workflows").mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    for example in EXAMPLES:
        (folder / example.name).write_text(re.sub(r"OWNER/agentrun@\w+", "./", example.read_text()))
    job = {
        "runs-on": "ubuntu-24.04",
        "outputs": {name: output["value"] for name, output in ACTION["outputs"].items()},
        "steps": ACTION["runs"]["steps"],
    }
    call = {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}
    workflow = {"on": {"workflow_call": call}, "jobs": {"action": job}}
    (folder / "steps.yml").write_text(yaml.safe_dump(workflow))
    assert findings("actionlint", cwd=tmp_path) == ""
    (folder / "wrong.yml").write_text((folder / "verify.yml").read_text().replace("command", "c"))
    assert 'input "c" is not defined' in findings("actionlint", cwd=tmp_path)


@pytest.mark.tool("zizmor")
def test_zizmor_passes():
    flags = ("--offline", "--no-config", "--strict-collection")
    assert findings("zizmor", *flags, "action.yml", ".github", *EXAMPLES) == ""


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
        ("delegate.publish", "contents"),
        ("delegate.publish", "pull-requests"),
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


def test_the_demo_can_install_each_pinned_npm_cli():
    pinned = json.loads((ROOT / "scripts/clis/package.json").read_text())["dependencies"]
    known = re.findall(r"\) package=(\S+) ;;", (ROOT / "scripts/setup.sh").read_text())
    assert {*known, "node"} == pinned.keys()
