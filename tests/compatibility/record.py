"""Record the state that a release writes, as archives in fixtures/releases/RELEASE.

    PYTHONPATH=tests python -m compatibility.record RELEASE PATH/TO/ITS/agentrun

Run it once for each release. An existing archive is never rewritten.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from batch.cluster import Temporal
from compatibility.machine import BATCH, DELEGATE, RELEASES, ROOT, START_AGENT, Machine, json_lines
from support.clis import png
from support.harness import CliHarness, wait_for

TASKS = """\
[defaults]
repo = "../project"
check_timeout = 60
max_turns = 9
env = ["TEAM=shop"]
message = "Add a result"

[[task]]
id = "inline"
prompt = "Do @inline@"
setup = "true"
image = "shot.png"

[[task]]
id = "from-file"
prompt_file = "prompt.md"

[[task]]
id = "idle"
prompt = "Do @idle@"
check = "true"

[[task]]
id = "stray"
prompt = "Do @stray@"
agent = "claude:claude-opus-4-6"

[[task]]
id = "held"
prompt = "Do @held@"

[[task]]
id = 6
prompt = "Do @six@"

[[task]]
id = "last"
prompt = "Do @last@"
"""
FLEET_TASK = {
    "id": "shipped",
    "repo": "project",
    "prompt": "Do @shipped@",
    "agents": ["claude:claude-sonnet-4-6"],
    "check": "test -s result.txt",
    "scope": "result.txt",
    "image": "shot.png",
    "effort": "high",
    "timeout": 600,
    "env": ["LEVEL=2"],
}


def unfinished_batch(machine):
    """Killed with four tasks ended, one running and two waiting."""
    cli = machine.cli
    cli.write("tasks/tasks.toml", TASKS)
    cli.write("tasks/prompt.md", "\ufeffDo @from-file@\r\n\r\nIt has two paragraphs.\r\n")
    cli.write("tasks/shot.png", png())
    hold = cli.write("hold", "")
    with open(cli.root / "stdout", "w+") as stdout:
        machine.start(*BATCH, "--env", "API_TOKEN=made-up-1", stdout=stdout)
        wait_for(lambda: "held" in machine.started_tasks(), "the fifth task")
        machine.kill_all()
        stdout.seek(0)
        results = json_lines(stdout.read())
    hold.unlink()
    return {"results": results}


def keyed_delegation(machine):
    work = machine.run("work", "create", "Add a result").stdout.strip()
    receipt = json_lines(machine.run(*DELEGATE, "--work", work).stdout)[-1]
    return {"work": work, "receipt": receipt}


def agent_execution(machine):
    work = machine.run("work", "create", "Add a result").stdout.strip()
    execution = machine.run("work", "start", work, *START_AGENT).stdout.strip()
    machine.run("execution", "wait", execution)
    return {"work": work, "execution": execution}


def fleet_task(machine):
    """The artifacts of a task that no worker has taken yet, and its workflow's later history."""
    cli = machine.cli
    cli.write("tasks.jsonl", json.dumps(FLEET_TASK))
    cli.write("shot.png", png())
    with tempfile.TemporaryDirectory() as folder, Temporal(Path(folder)) as temporal:
        server = ("--temporal", temporal.address, "--task-queue", "recorded")
        shared = ("--artifacts", f"{ROOT}/shared")
        submitter = machine.start("batch", "../tasks.jsonl", "--script", "demo", *server, *shared)
        (task,) = wait_for(lambda: list(cli.root.glob("shared/*/tasks/*/task.json")), "the task")
        submitted = {path: path.read_bytes() for path in cli.root.glob("shared/**/*.*")}
        machine.start("worker", *server)
        cli.finish(submitter).expect(0)
        history = temporal.history(task.parent.name).to_json_dict()
        machine.kill_all()
    for path, content in submitted.items():
        cli.write(path, content)
    return {"history": without_identities(history)}


def without_identities(value):
    """Drop the fields of a history that name the recording host."""
    if isinstance(value, list):
        return list(map(without_identities, value))
    if not isinstance(value, dict):
        return value
    return {
        name: without_identities(item)
        for name, item in value.items()
        if name != "identity" and not (name == "taskQueue" and "normalName" in item)
    }


def archived(member):
    name = Path(member.name)
    if name.parts[0] in ("bin", "tmp", "starts", "stdout", "turns") or name.suffix == ".sample":
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(release, executable):
    for scenario in (unfinished_batch, keyed_delegation, agent_execution, fleet_task):
        target = RELEASES / release / f"{scenario.__name__}.tar.gz"
        if target.exists():
            continue
        with tempfile.TemporaryDirectory() as root:
            cli = CliHarness(root, sandbox=False, real_clis=False)
            machine = Machine(cli, executable)
            cli.repo()
            try:
                cli.write("recorded.json", json.dumps(scenario(machine)))
            finally:
                machine.kill_all()
                cli.close()
            target.parent.mkdir(exist_ok=True)
            with tarfile.open(target, "w:gz") as archive:
                for path in sorted(cli.root.iterdir()):
                    archive.add(path, path.name, filter=archived)


if __name__ == "__main__":
    main(*sys.argv[1:])
