"""Bad input: one `end` event, one line with cause and fix, exit 2, and no agent started."""

import os
import pty
import socket

import pytest

from agentrun.version import __version__
from support.fakes import RUN, fake_claude

BARE = ("claude-code", "--script", "demo")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((), "name a runtime"),
        (("--prompt", "x"), "name a runtime"),
        (("codx",), "did you mean 'codex'"),
        (("exce", "--", "true"), "did you mean 'exec'"),
        ((*RUN, "--timout", "3"), "did you mean '--timeout'"),
        ((*RUN, "stray"), "unexpected argument 'stray'"),
        ((*RUN, "--timeout"), "expected one argument"),
        *(((*RUN, "--timeout", bad), "a number above 0") for bad in ("0", "-1", "nan", "inf", "x")),
        *(((*RUN, "--max-turns", bad), "a whole number") for bad in ("0", "1.5", "٣")),
        *(((*RUN, "--price", bad), "MODEL=") for bad in ("m=1/2", "=1/2/3/4", "m=1/2/3/nan")),
        ((*RUN, "--sandbox", "maybe"), "one of on, relax, off"),
        ((*RUN, "--model", "--evil"), "does not start with -"),
        ((*RUN, "--cwd", "nowhere"), "No such file"),
        ((*RUN, "--cwd", "/dev/null"), "not a folder"),
        ((*RUN, "--prompt-file", "x"), "both given"),
        ((*BARE, "--prompt", " \n"), "blank"),
        ((*BARE,), "blank"),
        ((*BARE, "--prompt", os.fsdecode(b"caf\xe9")), "not valid UTF-8"),
        ((*BARE, "--prompt-file", "missing"), "cannot read --prompt-file"),
        ((*BARE, "--prompt-file", "/dev/zero"), "over the limit"),
        ((*RUN, "--image", __file__), "not PNG"),
        ((*RUN, "--path", "nowhere"), "--path"),
        ((*RUN, "--env", "UNSET"), "it is not set"),
        ((*RUN, "--env", "HOME=/x"), "agentrun sets HOME"),
        ((*RUN, "--env", "A B=1"), "a name is"),
        ((*RUN, "--raw", "nowhere/raw"), "cannot write --raw"),
        ((*RUN, "--raw", "nowhere/raw", "--dry-run"), "cannot write --raw"),
        ((*RUN, "--resume", "x"), "--session-dir"),
        ((*RUN, "--network", "custom"), "--allow-host"),
        ((*RUN, "--base-url", "http://localhost:1"), "drop one"),
        ((*RUN, "--max-cost", "1", "--model", "no-such-model-9"), "no price is known"),
        ((*RUN, "--env", "MY_TOKEN=hunter2hunter2", "--", "hunter2hunter2"), "contains a secret"),
        (("claude-code", "--prompt", "x"), "ANTHROPIC_API_KEY"),
        (("claude-code", "--prompt", "x", "--env", "ANTHROPIC_API_KEY=a\nb"), "line break"),
        (("codex", "--prompt", "x"), "npm install -g @openai/codex"),
    ],
)
def test_bad_input_is_rejected_with_its_cause(cli, args, cause):
    fake_claude(cli, "touch started")
    assert cause in cli.run(*args, env={"PATH": cli.bin}).rejection()
    assert list(cli.cwd.iterdir()) == list(cli.tmp.iterdir()) == []


@pytest.mark.parametrize("url", ["api.example", "ftp://x", "http://u:secret@x", "http://x:99999"])
def test_a_bad_base_url_is_not_repeated(cli, url):
    fake_claude(cli)
    env = {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": url}
    detail = cli.run("claude", "--prompt", "x", env=env).rejection()
    assert "ANTHROPIC_BASE_URL is not a base URL" in detail and "secret" not in detail


def test_a_prompt_over_the_limit_is_rejected(cli):
    fake_claude(cli)
    cli.run(*BARE, input="x" * (8 << 20)).expect(0)
    assert "over 8 MiB" in cli.run(*BARE, input="x" * (8 << 20) + "x").rejection()


def test_a_terminal_is_not_asked_for_a_prompt(cli):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        assert "terminal" in cli.finish(cli.start(*BARE, stdin=terminal)).rejection()


def test_a_stdin_that_never_closes_is_given_up_at_the_timeout(cli):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = cli.start(*BARE, "--timeout", "0.2", stdin=theirs)
        assert "still open" in cli.finish(process).rejection()


def test_a_usage_error_comes_in_the_format_that_was_asked_for(cli):
    assert cli.run(*RUN, "--format=text", "--nope").expect(2).stdout.startswith("[end] rejected")


def test_version_and_help(cli):
    assert cli.run("--version").expect(0).stdout == f"agentrun {__version__}\n"
    for words in ([], ["codex"], ["exec"]):
        assert "examples:" in cli.run(*words, "--help").expect(0).stdout
