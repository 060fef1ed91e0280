import json
import shutil
import signal

import pytest

from support.fakes import INIT, RUN, emit, fake_claude, result
from support.harness import wait_for
from support.programs import ROOT

REMEMBER = "mkdir -p ~/.claude/projects; echo turn >> ~/.claude/projects/log; cp ~/.claude/*/log ."


@pytest.fixture
def saving(cli):
    return (*RUN, "--session-dir", cli.root / "sessions")


def test_a_session_is_saved_whatever_the_status(cli, saving):
    fake_claude(cli, emit(INIT), REMEMBER, "exit 1")
    assert cli.run(*RUN).end["session_id"] is None
    assert cli.run(*saving).expect(1).end["session_id"] == "fake-session"
    for _ in range(2):
        cli.run(*saving, "--resume", "fake-session")
    assert (cli.cwd / "log").read_text() == "turn\n" * 3
    assert len(list((cli.root / "sessions/claude-code/fake-session").iterdir())) == 2


@pytest.mark.parametrize("id", ["other", "../claude-code/fake-session", ".."])
def test_an_unknown_session_is_rejected(cli, saving, id):
    fake_claude(cli, emit(INIT), REMEMBER)
    cli.run(*saving)
    assert "no session" in cli.run(*saving, "--resume", id).rejection()


def test_a_session_in_use_is_rejected_and_an_interrupted_one_is_saved(cli, saving):
    fake_claude(cli, emit(INIT), REMEMBER, "[ -e hold ] && touch started && sleep 999")
    cli.run(*saving)
    (cli.cwd / "hold").touch()
    first = cli.start(*saving, "--resume", "fake-session")
    wait_for((cli.cwd / "started").exists, "the first run")
    assert "in use" in cli.run(*saving, "--resume", "fake-session").rejection()
    first.send_signal(signal.SIGINT)
    assert cli.finish(first).end["session_id"] == "fake-session"


def test_an_agent_cannot_have_the_host_s_files_saved_or_choose_where(cli, saving):
    secret = cli.write("outside/secret", "secret")
    links = f"cd ~/.claude/projects; ln -s {secret} {secret.parent} .; mkfifo fifo"
    fake_claude(cli, emit(INIT | {"session_id": "../../x"}, result()), REMEMBER, links)
    assert cli.run(*saving).expect(0).end["session_id"] == "../../x"
    saved = [path for path in (cli.root / "sessions").rglob("*") if not path.is_dir()]
    assert sorted(path.name for path in saved) == ["log", "session.json"]
    assert all(path.is_relative_to(cli.root / "sessions/claude-code") for path in saved)


def test_a_session_that_was_never_written_has_no_session_id(cli, saving):
    fake_claude(cli)
    done = cli.run(*saving)
    assert done.end["session_id"] is None and "not saved" in done.of("warning")[0]["message"]


@pytest.mark.parametrize(("index", "cause"), [('{"format": 99}', "newer"), ("[]", "damaged")])
def test_an_unreadable_session_is_rejected_and_kept(cli, saving, index, cause):
    fake_claude(cli)
    file = cli.write("sessions/claude-code/x/session.json", index)
    assert cause in cli.run(*saving, "--resume", "x").rejection() and file.read_text() == index


def test_a_session_of_format_1_resumes_and_counts_only_new_tokens(cli):
    """The fixture stands for what users have stored, so it never changes."""
    shutil.copytree(ROOT / "fixtures/sessions/format-1", cli.root / "sessions")
    usage = {"input_tokens": 1800, "output_tokens": 10}
    cli.program(
        "codex", "cp ~/.codex/sessions/log .\n" + emit({"type": "turn.completed", "usage": usage})
    )
    args = ["--session-dir", cli.root / "sessions", "--resume", "thread-1"]
    done = cli.run("codex", *RUN[1:], *args).expect(0)
    assert (cli.cwd / "log").read_text() == "turn\n"
    assert (done.end["usage"]["input_tokens"], done.end["usage_source"]) == (800, "runtime")
    index = json.loads((cli.root / "sessions/codex/thread-1/session.json").read_text())
    assert index["running_total"]["input_tokens"] == 1800
