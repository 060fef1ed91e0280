"""The commands in docs/tutorial.md work, and print what the page shows."""

import json
import re
import shutil

import pytest

from agentrun.testing.model_server import ModelServer
from support.harness import KEY
from support.programs import AGENTRUN, ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
#: Each block of commands, and the output that is shown directly below it.
BLOCKS = re.findall(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", TUTORIAL)
STEPS = json.loads(re.search(r"(?ms)^\[\n.*?^\]", TUTORIAL)[0])
#: Carries the working directory and the exported variables from one block to the next.
SAME_SHELL = """. ~/shell-state; trap '{ export -p; echo "cd $PWD"; } > ~/shell-state' EXIT\n"""
DELEGATION_ID = r"\b[0-9a-f]{12}\b"


def masked(output):
    """Masks ids, absolute paths, versions and times."""
    return re.sub(rf"{DELEGATION_ID}|(?<= )[/~][\w./-]+|\d+(\.\d+)+|\d+(?= ?m?s\b)", "*", output)


@pytest.mark.cli("claude")
def test_the_tutorial_from_doctor_to_a_profile(cli):
    install, *blocks = BLOCKS
    assert "pipx install .\n" in install[0]  # tests/test_install.py covers installing
    (cli.bin / "agentrun").symlink_to(AGENTRUN)
    cli.write(cli.home / "shell-state", f"cd {ROOT}\n")
    delegation_id = ""

    with ModelServer(STEPS, key=KEY) as server:
        for commands, shown in blocks:
            commands = re.sub(r"\bID\b", delegation_id, commands.replace("YOUR_KEY", KEY))
            # With a server of the user's own, doctor would not miss the key.
            env = {} if "[fail]" in shown else {"ANTHROPIC_BASE_URL": server.url}
            done = cli.run("-ec", SAME_SHELL + commands, executable="bash", env=env)
            done.expect(1 if "[fail]" in shown else 0)
            assert masked(shown.removeprefix("...\n")) in masked(done.stdout)
            if "git diff" in commands or "--diff" in commands:
                assert "+    return price * (100 - percent) / 100" in done.stdout
            if "agentrun apply" in shown:
                delegation_id = re.search(f"agentrun apply ({DELEGATION_ID})", done.stdout)[1]

    assert [request.headers["x-api-key"] for request in server.requests] == [KEY] * len(STEPS)
    log = cli.git("log", "--format=%s", cwd=cli.home / "tutorial/prices")
    assert log.splitlines() == ["Fix the failing test", "Add prices"]
    (attempt,) = json.loads(done.stdout.splitlines()[-1])["attempts"]
    assert attempt["verdict"] == "pass" and "haiku" in attempt["model"]
    assert [check["command"] for check in attempt["checks"]] == ["python3 -B -m unittest"]


@pytest.mark.cli("claude")
def test_the_readme_shows_the_output_of_the_demo(cli):
    shown = re.search(r"(?ms)^```text\n(.*?)^```", (ROOT / "README.md").read_text())[1]
    demo = ROOT / "examples/demo"
    shutil.copytree(demo / "project", cli.cwd, dirs_exist_ok=True)
    options = ["--script", demo / "script.json", "--allow-read", cli.folder("outside")]
    done = cli.run("claude", *options, "--format", "text", input="The test fails. Fix the code.")
    assert masked(done.expect(0).stdout) == masked(shown)
