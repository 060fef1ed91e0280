"""Discovery reads the metadata itself, for speed. It must agree with the standard library."""

import json
import os
import subprocess
import sys

import pytest

BOTH = """
import json
from importlib.metadata import entry_points
from agentrun.install import discovery

for group in ("agentrun.runtimes", "agentrun.providers", "console_scripts", "pytest11"):
    ours = [[e.name, e.target, e.source.split()[0]] for e in discovery.entries(group)]
    theirs = [
        [e.name, ":".join(filter(None, (e.module, e.attr))), e.dist.name]
        for e in entry_points(group=group)
    ]
    print(json.dumps([ours, theirs]))
"""
ODD_FILES = {
    "first/plain-1.0.dist-info": "[agentrun.runtimes]\nplain = a.b:c.d\n",
    "second/plain-0.9.dist-info": "[agentrun.runtimes]\nshadowed = a\n",
    "first/two_words-2.0.dist-info": "[agentrun.runtimes]\r\n  spaced  =  a : b [extra] \r\n",
    "second/Two.Words-1.0.dist-info": "[agentrun.runtimes]\nshadowed-too = a\n",
    "first/legacy.egg-info": "[agentrun.runtimes]\nlegacy=a\n\n[console_scripts]\nscript = a:b\n",
    "first/old-1.0-py3.11.egg-info": "[agentrun.providers]\nold = a\n",
    "second/noted-1.0.dist-info": (
        "# [agentrun.runtimes]\n[agentrun.runtimes.more]\nother = a\n"
        "[agentrun.runtimes]\n# gone = a\nnoted = a\n[x]\nx = a\n[agentrun.runtimes]\nagain = a\n"
    ),
    "second/empty-1.0.dist-info": None,
}


def both(**env):
    done = subprocess.run(
        [sys.executable, "-P", "-c", BOTH], env=env, capture_output=True, check=True
    )
    for ours, theirs in map(json.loads, done.stdout.splitlines()):
        named = [[name, target, dist.lower().replace("_", "-")] for name, target, dist in theirs]
        yield sorted(ours), sorted(named)


def test_it_finds_what_importlib_finds(cli):
    for folder, declared in ODD_FILES.items():
        name = folder.split("/")[1].rpartition(".")[0].partition("-")[0]
        cli.write(f"{folder}/{'PKG-INFO' if 'egg' in folder else 'METADATA'}", f"Name: {name}\n")
        if declared:
            cli.write(f"{folder}/entry_points.txt", declared)
    groups = list(both(PYTHONPATH=os.pathsep.join(str(cli.root / f) for f in ("first", "second"))))
    for ours, theirs in groups:
        assert ours == theirs != []
    strangers = [name for name, _, source in groups[0][0] if source != "agentrun"]
    assert strangers == ["again", "legacy", "noted", "plain", "spaced"]


def test_the_plugin_path_takes_several_folders_and_ignores_those_that_are_none(cli, install):
    install()
    path = os.pathsep.join(["", str(cli.root / "missing"), cli.env["AGENTRUN_PLUGIN_PATH"]])
    cli.run("odd", "--prompt", "Go.", env={"AGENTRUN_PLUGIN_PATH": path}).expect(0)
    unset = cli.run("odd", "--prompt", "Go.", env={"AGENTRUN_PLUGIN_PATH": None})
    assert "unknown runtime 'odd'" in unset.rejection()


@pytest.mark.parametrize("path", [None, ".", "../plugins"])
def test_no_plugin_is_loaded_from_the_working_directory_or_a_relative_path(cli, install, path):
    install()
    options = {"env": {"AGENTRUN_PLUGIN_PATH": path}, "cwd": cli.root / "plugins"}
    assert "unknown runtime 'odd'" in cli.run("odd", "--prompt", "Go.", **options).rejection()


def test_the_plugin_path_cannot_replace_an_installed_module(cli, install):
    install()
    cli.write("plugins/pluggy.py", "1 / 0")
    cli.run("odd", "--prompt", "Go.").expect(0)
