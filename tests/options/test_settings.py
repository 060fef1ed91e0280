import typing

import pytest

import agentrun
from agentrun.options.values import EXEC_OPTIONS, OPTIONS
from support.fakes import RUN, fake_claude

CONFIG = ".config/agentrun/config.toml"


@pytest.fixture(autouse=True)
def _claude(cli):
    fake_claude(cli)


def test_a_flag_holds_over_a_variable_over_a_profile_over_the_file(cli):
    cli.write(cli.home / CONFIG, 'model = "file"\n[profiles.fast]\nruntime = "claude"\nmodel = "p"')
    variable = {"AGENTRUN_MODEL": "variable"}
    runs = [
        cli.run(*RUN),
        cli.run("fast", *RUN[1:]),
        cli.run("fast", *RUN[1:], env=variable),
        cli.run("fast", *RUN[1:], "--model", "flag", env=variable),
    ]
    assert [run.events[0]["model"] for run in runs] == ["file", "p", "variable", "flag"]


@pytest.mark.parametrize("hosts", ["a.example, b.example", '["a.example", "b.example"]'])
def test_a_variable_gives_a_list(cli, hosts):
    network = cli.run(*RUN, env={"AGENTRUN_ALLOW_HOST": hosts}).events[0]["network"]
    assert network == {"mode": "custom", "allow": ["a.example", "b.example"], "enforced": False}


def test_a_flag_drops_the_setting_that_it_contradicts(cli):
    cli.write(cli.home / CONFIG, 'allow_host = ["@pypi"]\nbase_url = "http://localhost:9"')
    assert cli.run(*RUN, "--network", "none").expect(0).events[0]["network"]["allow"] == []


@pytest.mark.sandbox
def test_denied_paths_add_up_and_are_relative_to_the_file(cli):
    config = cli.write("team/agentrun.toml", 'deny_read = ["a"]')
    denied = cli.run(*RUN, "--config", config, "--deny-read", "b").events[0]["deny_read"]
    assert {f"{cli.root}/team/a", f"{cli.cwd}/b", str(config)} <= set(denied)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("timout = 3", "unknown key `timout` (did you mean 'timeout'?)"),
        ("[profiles.x]\nmax-turns = 3", "`profiles.x.max-turns` (did you mean 'max_turns'?)"),
        ("[profile.x]", "did you mean 'profiles'"),
        ('timeout = "soon"', "`timeout` takes a number above 0"),
        ('debug = "no"', "`debug` takes true or false"),
        ('cwd = "."', "pass --cwd"),
        ("[profiles]\nx = 1", "is no table"),
        ("timeout = ", "not valid TOML"),
    ],
)
def test_a_wrong_key_names_the_file_the_key_and_the_nearest_right_one(cli, text, cause):
    file = cli.write(cli.home / CONFIG, text)
    detail = cli.run(*RUN).rejection()
    assert str(file) in detail and cause in detail


@pytest.mark.parametrize("name", ["SANDBOX", "DEBUG", "TIMEOUT"])
def test_a_wrong_variable_is_named(cli, name):
    assert f"AGENTRUN_{name} takes" in cli.run(*RUN, env={f"AGENTRUN_{name}": "hm"}).rejection()


def test_a_disabled_runtime_is_rejected_under_each_of_its_names(cli):
    cli.write(cli.home / CONFIG, "[profiles.claude]\nenabled = false")
    assert "disabled" in cli.run(*RUN).rejection()
    assert "did you mean 'claude'" in cli.run("claud").rejection()


def test_nothing_is_loaded_from_the_working_directory(cli):
    for name in ("config.toml", "agentrun.toml", f"agentrun/{CONFIG}", CONFIG):
        cli.write(cli.cwd / name, 'model = "planted"')
    cli.write(cli.cwd / ".env", "AGENTRUN_MODEL=planted")
    cli.write(cli.cwd / "pluggy.py", "raise SystemExit(9)")
    env = {"AGENTRUN_TIMEOUT": "99", "XDG_CONFIG_HOME": "."}
    assert cli.run(*RUN, env=env).expect(0).events[0]["model"] is None


def test_the_python_api_types_every_option():
    assert set(typing.get_type_hints(agentrun.ExecOptions)) == set(EXEC_OPTIONS)
    assert set(typing.get_type_hints(agentrun.RunOptions)) == set(OPTIONS) - {"format"}
