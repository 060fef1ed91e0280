"""The commands in docs/tutorial.md work, and print what the page shows."""

import json
import re
import shutil

import pytest

from agentrun.testing.model_server import ModelServer
from publishing.forges import GitHub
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
@pytest.mark.parametrize("left_out", ["AGENTRUN_SCRIPT", "YOUR_KEY"], ids=["key", "script"])
def test_the_tutorial_from_doctor_to_a_pull_request(cli, left_out):
    install, *blocks = BLOCKS
    assert "pipx install .\n" in install[0]  # tests/test_install.py covers installing
    (cli.bin / "agentrun").symlink_to(AGENTRUN)
    cli.write(cli.home / "shell-state", f"cd {ROOT}\n")
    cli.git("init", "--bare", empty := cli.root / "empty")
    with_key, delegation_id = left_out != "YOUR_KEY", ""

    with ModelServer(STEPS, key=KEY) as server, GitHub(cli.folder("forge")) as forge:
        forge.add_repo("YOU/prices", empty)
        login = f"!f() {{ echo username={forge.git_user}; echo password={forge.token}; }}; f"
        for setting in (("user.name", "Me"), ("user.email", "me@example.com")):
            cli.git("config", "--global", *setting)
        cli.git("config", "--global", "credential.helper", login)

        def filled(text):
            text = text.replace("YOUR_KEY", KEY).replace("YOUR_TOKEN", forge.token)
            return re.sub(r"\bID\b", delegation_id, text.replace("https://github.com", forge.url))

        for commands, shown in blocks:
            if left_out in commands or ("doctor" in commands and not with_key):
                continue
            env = {"GITHUB_SERVER_URL": forge.url}
            if with_key and "doctor" not in commands:  # with a server, it would not miss the key
                env["ANTHROPIC_BASE_URL"] = server.url
            done = cli.run("-ec", SAME_SHELL + filled(commands), executable="bash", env=env)
            done.expect(1 if commands.startswith(("agentrun doctor", "agentrun init")) else 0)
            for part in filled(shown).split("...\n"):
                assert masked(part) in masked(done.stdout)
            if commands.startswith("agentrun delegate"):
                delegation_id = re.search(f"(?m)^pass  ({DELEGATION_ID})", done.stdout)[1]
            if commands.startswith("agentrun log"):
                assert "sed -i" in done.stdout and "I fixed discounted()." in done.stdout

    keys = [request.headers["x-api-key"] for request in server.requests]
    assert keys == [KEY] * len(STEPS) * with_key
    (pull,) = forge.pulls
    assert (pull.title, pull.draft, pull.target) == ("Fix the failing test", True, "main")
    assert "**Proof:** proven" in pull.body and f"`{delegation_id}`" in pull.body
    changed = forge.git("YOU/prices", "log", "--format=", "--name-only", f"main..{pull.branch}")
    assert changed.split() == ["README.md", "prices.py"]


@pytest.mark.cli("claude")
def test_the_readme_shows_the_output_of_the_demo(cli):
    shown = re.search(r"(?ms)^```text\n(.*?)^```", (ROOT / "README.md").read_text())[1]
    demo = ROOT / "examples/demo"
    shutil.copytree(demo / "project", cli.cwd, dirs_exist_ok=True)
    options = ["--script", demo / "script.json", "--allow-read", cli.folder("outside")]
    done = cli.run("claude", *options, "--format", "text", input="The test fails. Fix the code.")
    assert masked(done.expect(0).stdout) == masked(shown)
