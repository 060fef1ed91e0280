"""`--env $GH_TOKEN`, a slip for `--env GH_TOKEN`: no command shows or stores the token."""

import json

import pytest

from support.fakes import RUN, fake_claude

TASK = ("--agent", "claude", "--script", "demo")
COMMANDS = {
    "run": (*RUN, "--debug", "--env", "TOKEN"),
    "dry-run": (*RUN, "--dry-run", "--env", "TOKEN"),
    "recorded-run": (*RUN, "--work", "WORK", "--env", "TOKEN"),
    "exec": ("exec", "--env", "TOKEN", "--", "true"),
    "doctor": ("doctor", "claude", "--env", "TOKEN"),
    "delegate": ("delegate", *TASK, "--prompt", "Go.", "--env", "TOKEN"),
    "recorded-delegate": ("delegate", *TASK, "--prompt", "Go.", "--work", "WORK", "--env", "TOKEN"),
    "batch": ("batch", "TASKS", *TASK, "--env", "TOKEN"),
    "detached-run": ("work", "start", "WORK", "agent", "--", *RUN, "--env", "TOKEN"),
    "detached-delegate": (
        *("work", "start", "WORK", "delegate", "--"),
        *(*TASK, "--prompt", "Go.", "--env", "TOKEN"),
    ),
}


@pytest.mark.parametrize("token", ["ghp_x7Kq2mVb9TzR4wLp0NcY8dHs", "NVQWIZLVOB2G623FNYYTEMY="])
@pytest.mark.parametrize("args", COMMANDS.values(), ids=COMMANDS)
def test_the_token_is_in_no_output_and_no_file(cli, args, token):
    fake_claude(cli)
    cli.repo()
    tasks = cli.write("tasks.jsonl", json.dumps({"id": "a", "repo": str(cli.cwd), "prompt": "Go."}))
    values = {"TOKEN": token, "TASKS": tasks}
    if "WORK" in args:
        values["WORK"] = cli.run("work", "create", "Try it").expect(0).stdout.strip()
    done = cli.run(*(values.get(word, word) for word in args))
    output, secret = done.stdout + done.stderr, token.rstrip("=")
    assert done.code != 0 and "may be a value" in output and secret not in output
    files = [path for path in cli.root.rglob("*") if path.is_file()]
    assert [path for path in files if secret.encode() in path.read_bytes()] == []
