"""Validated settings are cached, without secrets, and never outlive their inputs."""

import json
import sys

import pytest

CONFIG = ".config/agentrun/config.toml"
TOKEN = "tok-0123456789-abcdefghij"
READ = """
import json, sys
from agentrun.options.settings import load_settings
settings = load_settings()
print(json.dumps([settings.profile("p").values, "pydantic" in sys.modules]))
"""


def read(cli, **env):
    """The values of the profile `p`, and whether they were validated again."""
    return json.loads(cli.run("-c", READ, executable=sys.executable, env=env).expect(0).stdout)


def entries(cli):
    return list(cli.home.glob(".local/state/agentrun/settings/*"))


@pytest.fixture(autouse=True)
def _config(cli):
    del cli.env["AGENTRUN_SANDBOX"]
    cli.write(cli.home / CONFIG, 'timeout = 5\n[profiles.p]\nruntime = "codex"\nmax_turns = 3')


def test_a_second_read_gives_the_same_without_pydantic_until_an_input_changes(cli):
    values = {"timeout": 5, "max_turns": 3}
    assert [read(cli), read(cli)] == [[values, True], [values, False]]
    assert read(cli, AGENTRUN_MAX_TURNS="4") == [values | {"max_turns": 4}, True]
    cli.write(cli.home / CONFIG, 'timeout = 6\n[profiles.p]\nruntime = "codex"\nmax_turns = 3')
    assert read(cli) == [values | {"timeout": 6}, True]


@pytest.mark.parametrize(
    ("line", "cached"),
    [
        (f'env = ["API_TOKEN={TOKEN}"]', True),
        (f'env = {{API_TOKEN = "{TOKEN}"}}', True),
        (f'check = "curl -u {TOKEN}"', True),
        (f'mcp_config = {{mcpServers = {{a = {{headers = {{x = "{TOKEN}"}}}}}}}}', True),
        (f'env = ["API_TOKEN=\\u0041{TOKEN}"]', False),
    ],
)
def test_no_secret_is_stored(cli, line, cached):
    cli.write(cli.home / CONFIG, f'[profiles.p]\nruntime = "codex"\n{line}')
    (first, _), second = (read(cli, AGENTRUN_BASE_URL=f"http://a/{TOKEN}") for _ in range(2))
    assert json.dumps(first).count(TOKEN) == 2 and second == [first, not cached]
    assert not any(TOKEN.encode() in entry.read_bytes() for entry in entries(cli))


@pytest.mark.parametrize(
    "damage",
    [lambda path: path.write_bytes(path.read_bytes()[:20]), lambda path: path.chmod(0o644)],
    ids=["cut", "not private"],
)
def test_an_entry_that_cannot_be_trusted_is_computed_again(cli, damage):
    first = read(cli)
    damage(*entries(cli))
    assert read(cli) == first


def test_a_state_dir_that_cannot_be_written_only_costs_time(cli):
    assert read(cli, AGENTRUN_STATE_DIR="/dev/null/state")[0] == {"timeout": 5, "max_turns": 3}
