"""agentrun reads a git config as git does."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrun.sandbox.git.config import (
    ConfigFile,
    Setting,
    format_config,
    parse,
    without_credentials,
)

PIECES = ["[a]", '[B "c.D"]', '[e "\\"\\\\"]', "[f.G]", "\n", "\r\n", "\nKey", "\nk-2 = ", "=", " "]
PIECES += ['"', '"x ; y"', "\\\n", "\\n", '\\"', "\\\\", "#", ";", "v", "é", "[", "]"]


def as_git_reads(data):
    argv = ["git", "config", "--file", "-", "--list", "-z"]
    done = subprocess.run(argv, input=data, capture_output=True, env={})
    rows = [row.partition("\n") for row in done.stdout.decode().split("\0")[:-1]]
    return None if done.returncode else [Setting(k, v if has else None) for k, has, v in rows]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_git_finds_no_other_settings_in_a_file_that_is_parsed_whole(pieces):
    text = "[s]\nk = " + "".join(pieces) + "\n"
    ours, theirs = list(parse(text)), as_git_reads(text.encode())
    if theirs is not None and all(setting.key for setting in ours):
        assert [(key, value and value.strip()) for key, value in ours] == [
            (key, value and value.strip()) for key, value in theirs
        ]
        assert list(parse(format_config(ours).decode())) == ours


def test_a_file_as_an_editor_saves_it_is_read_and_written_back():
    text = '\ufeff# a note\r\n[Remote "My.Fork"] URL = "a b" ; why\r\n\r\n[core]\r\n\tbare\r\n'
    expected = [Setting("remote.My.Fork.url", "a b"), Setting("core.bare", None)]
    assert list(parse(text)) == expected == as_git_reads(format_config(expected))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('[remote "o"]\nurl = https://me:TOKEN@host/a@b', "https://host/a@b"),
        ('[remote "o"]\npushurl = https://TOKEN0123456789012345678@host/r', "https://host/r"),
        ('[url "https://x:TOKEN@host/"]\ninsteadOf = h:', '"https://host/"'),
        ("[http]\nproxy = http://me:TOKEN@p@proxy:1", "http://proxy:1"),
        ('[http "https://host/"]\nextraHeader = AUTHORIZATION: basic TOKEN', ""),
        ("[github]\ntoken = TOKEN-1", ""),
        ('[credential]\nhelper = "!f() { echo password=TOKEN; }; f"', ""),
        ("[a]\nb = c # https://me:TOKEN@host", "c"),
    ],
)
def test_a_credential_is_found_and_removed(text, kept):
    file = ConfigFile("config", text)
    clean = format_config(without_credentials(file.settings)).decode()
    assert file.has_credentials and "TOKEN" not in clean and kept in clean


@pytest.mark.parametrize(
    "line",
    [
        *("url = git@host:a/b", "url = ssh://git@host:22/a", "url = https://team@host/a"),
        *("url = https://host:8443/@scope/a", "email = a@b.c", "askPass = /usr/bin/ask"),
        'helper = "!f() { echo password=$TOKEN; }; f"',
    ],
)
def test_an_ordinary_setting_is_no_credential(line):
    assert not ConfigFile("config", f"[a]\n{line}\n").has_credentials
