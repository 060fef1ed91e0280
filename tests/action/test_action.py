"""The GitHub Action's own steps, with real codex, the scripted model and a forge on loopback."""

import shutil
import signal

import pytest
import yaml

from action.runner import AGENT_STEP, TOKEN, Job
from delegation.harness import DelegationHarness
from publishing.forges import GitHub
from support.harness import wait_for
from support.programs import ROOT

PROJECT = {
    "answer": "41\n",
    ".agentrun.toml": 'check = ["grep -q 42 answer"]\n',
    "json.py": "raise SystemExit('a step imported a module of the checkout')\n",
}
COMMANDS = "::set-output name=status::pass\n::stop-commands::x\n::x::\n##[add-mask]pass\n"


def example(name, job):
    """The inputs that an example workflow gives to the action."""
    jobs = yaml.safe_load((ROOT / "examples/github" / name).read_text())["jobs"]
    (step,) = (step for step in jobs[job]["steps"] if step["uses"].startswith("OWNER/"))
    return step["with"]


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def origin(cli):
    cli.repo({"README": "A project.\n"})
    return cli.repo(PROJECT)


@pytest.fixture
def forge(cli, origin):
    with GitHub(cli.folder("forge")) as forge:
        url = forge.add_repo("me/shop", origin)
        env = {"GITHUB_SERVER_URL": forge.url, "GITHUB_API_URL": forge.api_url}

        def job(name):
            job = Job(cli, name, token=forge.token, env=env)
            return job.check_out(origin, "--depth=1", url=url)

        forge.job = job
        yield forge


def fake_agent(cli, script):
    return {"agent": DelegationHarness(cli).agent(script)[1], "prompt": "Go."}


@pytest.mark.cli("codex")
def test_the_example_goes_from_a_task_to_a_pull_request_in_two_jobs(cli, forge):
    script = cli.script({"run": "echo 42 > answer; env > seen"}, {"say": COMMANDS})
    inputs = example("delegate.yml", "delegate") | {"install": "", "agent": "codex"}
    inputs["prompt"] = "- Correct it. `touch injected` $(touch injected)\n" + COMMANDS
    inputs["args"] += f" \\\n --script '{script}' --inherit-env --no-proof"
    env = dict.fromkeys(("GH_TOKEN", "GITHUB_TOKEN"), forge.token)
    env |= {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": "made-up-identity", "PLAIN": "inherited"}
    first = forge.job("delegate")
    delegated = first.use(inputs, env).expect(0)
    id = delegated.outputs["id"]
    assert (delegated.outputs["status"], delegated.outputs["pull-request-url"]) == ("pass", "")
    assert "set-output" in delegated.log and delegated.commands == []
    assert "grep -q 42 answer" in delegated.summary
    assert forge.token not in repr(delegated.environments[AGENT_STEP]) + delegated.log
    assert not any(forge.token.encode() in data for data in files_in(first.temp).values())
    assert (first.git("status", "--short"), forge.requests) == ("", [])

    shutil.rmtree(first.home)
    published = forge.job("publish").use(example("delegate.yml", "publish") | {"id": id}).expect(0)
    (pull,) = forge.pulls
    assert (pull.branch, pull.target, pull.draft) == (f"agentrun/{id}", "main", True)
    assert published.outputs["pull-request-url"] == f"{forge.url}/me/shop/pull/1"
    assert published.outputs["pull-request-url"] in published.summary
    assert forge.git("me/shop", "rev-parse", pull.branch) == delegated.outputs["commit"]
    seen = forge.git("me/shop", "show", f"{pull.branch}:seen")
    assert "PLAIN=inherited" in seen
    assert forge.token not in seen and "ACTIONS_ID_TOKEN" not in seen


@pytest.mark.sandbox
@pytest.mark.interop
def test_one_job_publishes_with_another_token_and_keeps_a_result_that_it_cannot(cli, forge):
    inputs = fake_agent(cli, "echo 42 > answer") | {"args": "--script demo", "publish": "true"}
    job = forge.job("only")
    refused = job.use(inputs | {"token": "made-up-wrong-token"}).expect(2)
    assert [name for name, _ in refused.commands] == ["error"] and forge.pulls == []
    state = {"AGENTRUN_STATE_DIR": job.artifacts / refused.outputs["artifact"]}
    branch = cli.run("apply", refused.outputs["id"], "--repo", ".", env=state).expect(0).stdout
    assert cli.git("show", f"{branch.strip()}:answer") == "42\n"

    job.token = TOKEN
    more = {"token": forge.token, "publish-args": "--ready --note 'Closes #1'", "upload": "false"}
    done = job.use(inputs | more).expect(0)
    assert (done.outputs["proof"], done.outputs["artifact"]) == ("proven", "")
    assert [(pull.draft, "Closes #1" in pull.body) for pull in forge.pulls] == [(False, True)]


@pytest.mark.sandbox
@pytest.mark.interop
def test_a_failure_uploads_its_evidence_and_publishes_nothing(cli, forge):
    inputs = fake_agent(cli, "echo 43 > answer; printf '::error::forged\\n' | tee note >&2")
    inputs |= {"check": "true\r\n\r\n  cat note; grep -q 42 answer\r\n", "publish": "true"}
    inputs["args"] = "--script demo"
    job = forge.job("failing")
    done = job.use(inputs).expect(1)
    id = done.outputs["id"]
    assert (done.outputs["status"], done.outputs["commit"], forge.requests) == ("failed", "", [])
    assert done.commands == [("error", "failed; the job summary has the details")]
    assert "forged" in done.log and "forged" in done.summary
    files = files_in(job.artifacts / f"agentrun-{id}")
    assert b"+43" in files[f"delegations/{id}/1/change.patch"]
    assert b"forged" in files[f"delegations/{id}/1/0.check-2.log"]
    assert b"forged" in files["log.html"] and b"forged" in files["summary.md"]

    inputs |= {"check": "true", "args": "--script demo --hidden-check 'echo concealed; false'"}
    done = job.use(inputs).expect(1)
    files = files_in(job.artifacts / done.outputs["artifact"])
    assert not any(b"concealed" in data for data in files.values())
    assert "concealed" not in done.log + done.summary


@pytest.mark.sandbox
@pytest.mark.interop
def test_a_cancelled_job_stops_the_agent_and_keeps_its_work(cli, origin):
    job = Job(cli, "cancelled").check_out(origin)

    def cancel(step, process):
        if step == AGENT_STEP:
            wait_for(lambda: list(job.home.rglob("workspace/begun")), "the agent")
            process.send_signal(signal.SIGINT)

    inputs = fake_agent(cli, "touch begun; sleep 600") | {"args": "--script demo"}
    done = job.use(inputs, on_start=cancel).expect(130)
    assert done.outputs["status"] == "interrupted"
    assert list((job.artifacts / done.outputs["artifact"]).rglob("change.patch"))
    wait_for(lambda: not cli.processes(), "every process to be gone")


@pytest.mark.sandbox
@pytest.mark.interop
def test_the_example_verifies_a_pull_request_with_the_checks_of_its_base(cli, origin):
    job = Job(cli, "verify", env={"GITHUB_BASE_REF": "main"}).check_out(origin)
    cli.repo({"answer": "42\n"}, job.workspace)
    done = job.use(example("verify.yml", "verify")).expect(0)
    assert [done.outputs[name] for name in ("status", "proof", "artifact")] == [
        "pass",
        "proven",
        "",
    ]
    cli.repo({"answer": "43\n", ".agentrun.toml": 'check = ["true"]\n'}, job.workspace)
    assert job.use(example("verify.yml", "verify")).expect(1).outputs["status"] == "failed"
    rejected = job.use({"command": "verify", "base": "100%"}).expect(2)
    assert rejected.outputs["status"] == "rejected" and "100% is not" in rejected.summary
    ((kind, text),) = rejected.commands
    assert kind == "error" and "100%25 is not a commit" in text


@pytest.mark.slow
def test_bad_inputs_and_reachable_tokens_are_refused_before_the_agents_step(cli, origin):
    job = Job(cli, "refused").check_out(origin)
    del cli.env["AGENTRUN_SANDBOX"], job.env["AGENTRUN_SANDBOX"]

    def refusal(inputs=None, env=None):
        done = job.use({"prompt": "Go."} | (inputs or {}), env, until=AGENT_STEP).expect(2)
        ((kind, text),) = done.commands
        assert kind == "error" and TOKEN not in done.log + done.summary
        return text

    assert "takes no `prompt`" in refusal({"command": "verify"})
    assert "needs `base`" in refusal({"command": "verify", "prompt": ""})
    assert "needs the id" in refusal({"command": "publish", "prompt": "", "id": "../x"})
    assert "true or false" in refusal({"publish": "yes"})
    assert "no closing quotation" in refusal({"args": "--check 'make"})
    assert "run actions/checkout first" in refusal({"repo": "elsewhere"})
    assert "without a sandbox" in refusal({"args": "--sandbox=relax"})
    assert "did you mean" in refusal({"install": "codx"})
    assert "the input `args` contains" in refusal({"args": f"--env T={TOKEN}"})
    assert "MY_TOKEN contains" in refusal(env={"MY_TOKEN": TOKEN})
    # As actions/checkout stores a token or an SSH key, and as a script may.
    for key, value in [
        ("http.https://github.com/.extraheader", "AUTHORIZATION: basic bWFkZS11cA=="),
        ("core.sshCommand", 'ssh -i "$RUNNER_TEMP/key"'),
        (f"url.https://{TOKEN}@github.com/.insteadOf", "https://github.com/"),
    ]:
        job.git("config", key, value)
        assert "persist-credentials: false" in refusal()
        job.git("config", "--unset", key)
    cli.write(job.temp / "git-credentials-1.config", "")
    assert "has left a token on disk" in refusal()
