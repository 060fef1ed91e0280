"""`agentrun config` shows each setting with its source."""

import json

from support.fakes import RUN, fake_claude

CONFIG = ".config/agentrun/config.toml"
TEXT = """
timeout = 5
model = "haiku"
deny_read = ["/a"]
env = {API_TOKEN = "hunter2-hunter2"}
[profiles.quick]
runtime = "claude"
model = "sonnet"
check = "make test"
"""


def test_it_names_the_source_of_each_value(cli):
    path = cli.write(cli.home / CONFIG, TEXT)
    args = ("config", "quick", "--json", "--deny-read", "/b", "--repair", "2")
    shown = json.loads(cli.run(*args, env={"AGENTRUN_TIMEOUT": "9"}).expect(0).stdout)
    assert (shown["file"], shown["runtime"]) == (str(path), "claude-code")
    assert {name: tuple(row.values()) for name, row in shown["options"].items()} == {
        "check": (["make test"], f"{path}: `profiles.quick.check`"),
        "repair": (2, "--repair"),
        "model": ("sonnet", f"{path}: `profiles.quick.model`"),
        "timeout": (9, "AGENTRUN_TIMEOUT"),
        "sandbox": ("off", "AGENTRUN_SANDBOX"),
        "deny_read": (["/a", "/b"], f"{path}: `deny_read` and --deny-read"),
        "env": (["API_TOKEN=[redacted]"], f"{path}: `env`"),
    }


def test_text_lists_defaults_on_request_and_shows_no_secret(cli):
    cli.write(cli.home / CONFIG, TEXT)
    env = {"AGENTRUN_BASE_URL": "https://me:hunter2@proxy.example"}
    some, everything = (
        cli.run("config", *more, env=env).expect(0).stdout for more in ([], ["--all"])
    )
    assert 'model = "haiku"' in some and "base = " not in some
    assert 'base = "HEAD"' in everything and "hunter2" not in everything


def test_a_profile_with_its_name_keeps_working(cli):
    fake_claude(cli)
    cli.write(cli.home / CONFIG, '[profiles.config]\nruntime = "claude"')
    assert cli.run("config", *RUN[1:]).expect(0).end["status"] == "finished"
    assert "# profiles: config" in cli.run("--command", "config").expect(0).stdout
