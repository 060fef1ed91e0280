"""An option's flag, variable, config key, task field, keyword and reference entry agree."""

import importlib
import json
import os
import runpy
import subprocess
import sys

import pytest

from agentrun.batch.taskfile.fields import read_layer
from agentrun.batch.taskfile.reader import Table
from agentrun.options.flags import read_flags
from agentrun.options.settings import load_settings
from agentrun.options.values import OPTIONS, Options
from support.programs import ROOT

each_option = pytest.mark.parametrize("option", OPTIONS.values(), ids=list(OPTIONS))
GENERATED = runpy.run_path(str(ROOT / "scripts/generate.py"))["FILES"]


def sample(option):
    """A valid value that is not the default."""
    if option.is_switch:
        return True
    for text in (
        *option.type.choices[::-1],
        "m=1/2/3/4" if option.name == "price" else "/7",
        "7",
        "7M",
        "a: 7",
        "7" * 64,
    ):
        try:
            option.type.parse(text)
        except ValueError:
            continue
        return text
    raise AssertionError(f"no sample for {option.name}")


def parse_flags(command, *words):
    parser = importlib.import_module(f"agentrun.cli.commands.{command}").parser()
    return read_flags(parser.parse([*words, *["tasks.toml"] * (command == "batch")]), command)


@pytest.fixture
def environ(cli, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(cli.home)})
    return os.environ


@each_option
def test_each_spelling_gives_the_same_value(option, environ, cli):
    value = sample(option)
    expected = {option.name: option.parse(value)}
    for command in option.commands:
        assert Options.parse({option.name: value}, command).given == expected
        if option.flag != "--":
            words = [option.flag] if option.is_switch else [option.flag, value]
            assert parse_flags(command, *words).given == expected
        if option.is_switch:
            assert parse_flags(command, option.opposite_flag).given == {option.name: False}
    for key, variable in zip(option.keys, option.variables, strict=True):
        if "batch" in option.commands and option.level != "command":
            assert read_layer(Table({key: value}, "here"), "/").options.given == expected
        if option.setting != "none":
            config = cli.write("config.toml", f"{key} = {json.dumps(value)}")
            assert load_settings(str(config)).defaults.values == expected
            environ[variable] = str(value)
            assert load_settings().defaults.values == expected
            del environ[variable]


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("false", ("false",)),
        ('pytest -k "a,b"', ('pytest -k "a,b"',)),
        ("[ -f done ]", ("[ -f done ]",)),
        ('[ "$CI" ]', ('[ "$CI" ]',)),
        ('["make", "make test"]', ("make", "make test")),
        ("[]", ()),
    ],
)
def test_a_variable_is_one_shell_command_or_a_json_list(environ, text, commands):
    environ["AGENTRUN_CHECK"] = text
    assert load_settings().defaults.values == {"check": commands}


@pytest.mark.parametrize("path", GENERATED)
def test_generated_files_are_current(path):
    assert (ROOT / path).read_text() == GENERATED[path](), "run scripts/generate.py"


def test_the_public_packages_are_attributes_of_agentrun():
    code = "import agentrun; agentrun.work.Ledger, agentrun.plugin.Runtime, agentrun.events.End"
    subprocess.run([sys.executable, "-c", code], check=True)
