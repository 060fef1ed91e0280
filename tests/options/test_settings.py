import pytest

from support.fakes import RUN, fake_claude

CONFIG = ".config/agentrun/config.toml"


@pytest.fixture(autouse=True)
def _claude(cli):
    fake_claude(cli)


def test_a_flag_overrides_a_variable_over_a_profile_over_the_file(cli):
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
        ("[profiles.x]\njobs = 1", "move it to the top"),
        ('agent = "a"\nagents = ["b"]', "a second time"),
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


def test_a_misspelt_variable_gives_a_warning_that_names_the_nearest(cli):
    env = {"AGENTRUN_MAX_TURN": "3", "AGENTRUN_CWD": "/", "AGENTRUN_PI_AUTH": "{}"}
    assert [event["message"] for event in cli.run(*RUN, env=env).expect(0).of("warning")] == [
        "AGENTRUN_CWD is ignored: it belongs to one run; pass --cwd",
        "AGENTRUN_MAX_TURN is ignored: there is no such option (did you mean AGENTRUN_MAX_TURNS?)",
    ]
    assert "AGENTRUN_MAX_TURNS?" in cli.sh("true", env=env).expect(0).stderr


def test_the_opposite_flag_turns_off_a_switch_of_the_config_file(cli):
    cli.write(cli.home / CONFIG, "inherit_env = true")
    env = {"MINE": "yes"}
    assert cli.sh('echo "$MINE"', env=env).stdout == "yes\n"
    assert cli.sh('echo "$MINE"', "--no-inherit-env", env=env).stdout == "\n"
    assert cli.sh('echo "$MINE"', env=env | {"AGENTRUN_INHERIT_ENV": "0"}).stdout == "\n"


def test_a_host_rule_under_the_full_network_gives_a_warning(cli):
    cli.write(cli.home / CONFIG, 'network = "full"')
    (warning,) = cli.run(*RUN, "--allow-host", "example.com").expect(0).of("warning")
    assert warning["message"].startswith("--allow-host restricts nothing")
    assert cli.sh("true", "--allow-host", "localhost:5432").expect(0).stderr == ""


def test_a_variable_drops_the_setting_that_it_contradicts(cli):
    cli.write(cli.home / CONFIG, 'allow_host = ["@pypi"]')
    network = cli.run(*RUN, env={"AGENTRUN_NETWORK": "none"}).expect(0).events[0]["network"]
    assert (network["mode"], network["allow"]) == ("none", [])


def test_an_overridden_value_must_be_valid_too(cli):
    cli.write(cli.home / CONFIG, "timeout = -1")
    assert "`timeout` takes" in cli.run(*RUN, env={"AGENTRUN_TIMEOUT": "5"}).rejection()


@pytest.mark.parametrize("flag", ["--failed", "--tries", "--colour"])
def test_no_distant_flag_is_suggested(cli, flag):
    assert "did you mean" not in cli.run(*RUN, flag).rejection()


def test_a_stray_argument_is_shown_only_if_it_is_a_plain_word(cli):
    assert "unexpected argument 'tests'" in cli.run(*RUN, "tests").rejection()
    assert "ghp_" not in cli.run(*RUN, "--env", "TOKEN", "ghp_Ab12Cd34").rejection()
