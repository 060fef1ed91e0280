"""Providers from other distributions: the documented helpers work, and nothing else is special."""

import json
import re

from support.fakes import RUN, fake_claude
from support.programs import ROOT

HOOK = """
from agentrun.plugin.provider import hookimpl

@hookimpl
def agentrun_provider():
    return {}()
"""
RECORDER = """
from agentrun.plugin.provider import Provider

class Own(Provider):
    def start(self, job):
        raise NotImplementedError

    def recorder(self, command):
        open("called", "w")
        return lambda *args: 1 / 0
"""


def install(cli, name, code):
    folder = cli.folder("plugins")
    cli.write(folder / f"provider_{name}.py", code)
    entry = f"[agentrun.providers]\n{name} = provider_{name}\n"
    cli.write(folder / f"provider_{name}-1.0.dist-info/entry_points.txt", entry)
    cli.env["AGENTRUN_PLUGIN_PATH"] = str(folder)
    return cli.run("work", "create", "An objective").expect(0).stdout.strip()


def executions(cli, work):
    return json.loads(cli.run("work", "show", work, "--json").expect(0).stdout)["executions"]


def test_a_method_named_recorder_has_no_effect(cli):
    work = install(cli, "aaa", RECORDER + HOOK.format("Own"))  # its name sorts before `agent`
    fake_claude(cli)
    cli.run(*RUN, "--work", work).expect(0)
    assert not (cli.cwd / "called").exists()
    (execution,) = executions(cli, work)
    assert (execution["provider"], execution["projection"]["outcome"]) == ("agent", "succeeded")


def test_the_manual_s_provider_runs_a_command_with_a_redacted_log(cli):
    (manual,) = (ROOT / "docs").rglob("providers.md")
    code = re.search(r"```python\n([^`]*class Make[^`]*)```", manual.read_text())[1]
    work = install(cli, "make", code + HOOK.format("Make"))
    cli.program("make", 'echo "$1 $API_TOKEN"; exit 3')
    args = ("--env", "API_TOKEN=made-up-token-0123", "all")
    cli.run("work", "start", work, "make", "--", *args).expect(0)
    id = executions(cli, work)[0]["id"]
    cli.run("execution", "wait", id)
    assert executions(cli, work)[0]["dispatches"][0]["detail"] == "exited 3"
    assert "$ make all\nall [redacted]\n" in cli.run("execution", "logs", id).stdout
