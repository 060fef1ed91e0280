"""A delegation's terms can come from variables, the config file and profiles."""

import pytest

import agentrun
from delegation.harness import receipt_of

CONFIG = ".config/agentrun/config.toml"


def commands(receipt, kind="checks"):
    return [each["command"] for each in receipt["attempts"][-1][kind]]


def test_a_check_in_a_variable_is_run(cli, delegation):
    args = delegation.args(*delegation.agent("touch a"))
    receipt = receipt_of(cli.run(*args, env={"AGENTRUN_CHECK": "false"}).expect(1))
    assert commands(receipt) == ["false"]


def test_the_config_file_gives_setup_and_check(cli, delegation):
    cli.write(cli.home / CONFIG, 'setup = ":"\ncheck = "false"')
    receipt = delegation.delegate("touch a", code=1)
    assert (commands(receipt), commands(receipt, "setup")) == (["false"], [":"])


def test_a_profile_gives_setup_check_and_scope_and_a_flag_overrides_them(cli, delegation):
    model = delegation.agent("touch a")[1].partition(":")[2]
    profile = f'runtime = "claude"\nmodel = "{model}"\nsetup = ":"\ncheck = "false"\nscope = "a"'
    cli.write(
        cli.home / CONFIG, f'agent = "strict"\ncheck = "exit 3"\n[profiles.strict]\n{profile}'
    )
    receipt = receipt_of(cli.run(*delegation.args()).expect(1))
    assert (commands(receipt), commands(receipt, "setup")) == (["false"], [":"])
    assert receipt["scope"] == ["a"]
    assert commands(receipt_of(cli.run(*delegation.args("--check", "true")).expect(0))) == ["true"]


def test_all_agents_get_the_same_terms(cli, delegation, as_user):
    profiles = (f'[profiles.{name}]\nruntime = "claude"\ncheck = "{name}"\n' for name in "ab")
    cli.write(cli.home / CONFIG, "".join(profiles))
    with pytest.raises(agentrun.Rejected, match="the profiles a and b differ in `check`"):
        agentrun.delegate(["a", "b"], "Go.", script="demo")
    plan = cli.run(*delegation.args("--agent", "claude", "--agent", "b", "--dry-run"))
    assert "check: b\n" in plan.expect(0).stdout


def test_a_misspelt_variable_is_in_the_receipt(cli, delegation):
    done = cli.run(*delegation.args(*delegation.agent("touch a")), env={"AGENTRUN_CHECKS": "false"})
    assert "did you mean AGENTRUN_CHECK?" in receipt_of(done)["warnings"][0]
