"""`delegate --continue`: one more change, in the same session and on the same terms."""

import json
import zipfile
from pathlib import Path

import pytest

import agentrun
from agentrun._base.secret_values import Secret
from agentrun.delegation.attempt.saved_session import SavedSession, keep_session, restore_session
from agentrun.redact import Redactor
from delegation.harness import events_of, receipt_of, regular, text_of, verdicts
from support import machine
from support.clis import each_cli
from support.harness import wait_for
from support.programs import ROOT

TOKEN = "made-up-token-0123456789"


def follow_up(cli, earlier, *args, prompt="One more thing.", code=0, **options):
    done = cli.run(
        "delegate", "--continue", earlier["id"][:6], "--prompt", prompt, *args, **options
    )
    return receipt_of(done.expect(code)), done


@each_cli()
def test_the_session_goes_on_where_it_ran_and_the_result_is_one_commit(cli, delegation, runtime):
    (cli.bin / "claude").unlink()
    script = cli.script(
        {"run": "pwd > src/first"},
        {"say": "Added."},
        {"run": "pwd | cmp - src/first && echo same > src/second"},
        {"say": "Added again."},
    )
    args = ("--agent", runtime.name, "--script", script, "--no-proof", "--prompt", "Add a file")
    first = receipt_of(cli.run("delegate", *args).expect(0))
    cli.git("commit", "--allow-empty", "-m", "Meanwhile")

    second, done = follow_up(cli, first)
    assert second["changed_paths"] == ["src/first", "src/second"] and second["warnings"] == []
    assert (second["base"], second["continues"]) == (first["base"], first["id"])
    assert delegation.apply(second)["src/second"] == regular(b"same\n")
    assert second["message"] == "Add a file\n\n* One more thing."
    assert "Add a file" not in events_of(done, "prompt")[0]["text"]
    assert [Path(each["workspace"], "src/second").exists() for each in (first, second)] == [0, 1]
    cli.expect_nothing_left()


def test_it_keeps_the_terms_and_the_agent_that_passed_goes_first(cli, delegation):
    agents = [*delegation.agent("exit 1"), *delegation.agent("echo 1 > src/a", "good")]
    terms = ("--scope", "src/", "--check", "test -e src/a", "--append-system-prompt", "Be brief.")
    first = receipt_of(cli.run(*delegation.args(*agents, *terms)).expect(0))
    cli.write(cli.home / ".config/agentrun/config.toml", 'setup = ["false"]\n')

    delegation.agent("touch stray", "good")
    strayed, _ = follow_up(cli, first, code=1)
    assert verdicts(strayed) == [("failed", "scope"), ("failed", "agent")]

    delegation.agent(":", "good")
    idle, _ = follow_up(cli, first, "--agent", "claude:good", code=5)
    assert verdicts(idle) == [("unavailable", "no_change")]

    delegation.agent("echo 2 >> src/a", "good")
    second, done = follow_up(cli, first)
    assert second["attempts"][0]["checks"][0]["command"] == "test -e src/a"
    assert "system-prompt" in json.dumps(events_of(done, "start")[0]["argv"])
    third, _ = follow_up(cli, second, "--message", "Count to three")
    assert (third["first_id"], third["continues"]) == (first["id"], second["id"])
    assert delegation.apply(third)["src/a"] == regular(b"1\n2\n2\n")
    assert third["message"] == "Count to three" and len(third["credits"]) == 3


@pytest.mark.usefixtures("as_user")
def test_another_agent_can_correct_a_failure_and_is_told_what_happened(cli, delegation):
    check = ("--check", "grep right src/a", "--prompt", "Write the word.")
    failed = delegation.delegate("echo wrong > src/a; touch src/b", *check, code=1)
    delegation.agent("echo right > src/a", "other")
    events = []
    receipt = agentrun.delegate(
        "claude:other", "Correct it.", continues=failed["id"], on_event=events.append
    )
    assert receipt.changed_paths == ("src/a", "src/b")
    assert [each.profile for each in receipt.credits] == ["claude:agent1", "claude:other"]
    (told,) = (event.text for event in events if event.type == "prompt")
    assert told.startswith("Correct it.") and "| Asked: Write the word." in told


def test_what_cannot_be_continued_is_rejected_with_the_cause(cli, delegation):
    def rejection(earlier, *args):
        done = cli.run("delegate", "--continue", earlier["id"], "--prompt", "More.", *args)
        return done.expect(2).stderr

    secret = ("--env", f"API_TOKEN={TOKEN}")
    leaked = delegation.delegate('echo "$API_TOKEN" > src/a', *secret, code=1)
    assert "cannot be continued: the change contains a secret" in rejection(leaked, *secret)
    passed = delegation.delegate("touch src/a", "--env", "MODE=quick", "--header", "X-Team: blue")
    assert "ran with --env MODE, --header, whose value is never stored" in rejection(passed)
    assert "takes no --base" in rejection(passed, "--base", "HEAD")
    assert "there is no delegation 'ffff0000'" in rejection({"id": "ffff0000"})
    absent = receipt_of(cli.run(*delegation.args("--agent", "cursor")).expect(5))
    assert "has no work to continue" in rejection(absent)


@pytest.mark.cli("pi")
def test_a_killed_follow_up_loses_neither_workspace_and_a_second_one_starts_afresh(cli, delegation):
    if machine.BACKEND == "bubblewrap":  # where no path is borrowed
        cli.env["AGENTRUN_SANDBOX_BACKEND"] = "landlock"
    script = cli.script(
        {"run": "echo more >> src/first"},
        {"say": "Added."},
        {"run": "touch src/second; sleep 300"},
    )
    args = ("delegate", "--agent", "pi", "--script", script, "--prompt", "Add.")
    first = receipt_of(cli.run(*args).expect(0))
    process = cli.start("delegate", "--continue", first["id"], "--prompt", "Hang.")
    wait_for(Path(first["workspace"], "src/second").exists, "the follow-up's file")

    beside, _ = follow_up(cli, first)
    assert "the session is not resumed: it ran in" in beside["warnings"][0]
    assert delegation.apply(beside)["src/first"] == regular(b"more\nmore\n")

    process.kill()
    process.wait()
    cli.run("gc").expect(0)
    (killed,) = (
        each
        for each in json.loads(cli.run("show", "--json").stdout)
        if each["status"] == "interrupted"
    )
    assert killed["attempts"][0]["changed_paths"] == ["src/first", "src/second"]
    assert text_of(f"{first['workspace']}/src/first") == "more\n"
    assert not Path(first["workspace"], "src/second").exists()


@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.zstd"])
def test_a_session_with_a_secret_is_not_kept(tmp_path, name):
    import zstandard

    (tmp_path / "sessions").mkdir()
    pack = zstandard.compress if name.endswith(".zstd") else bytes
    (tmp_path / "sessions" / name).write_bytes(pack(b"start\n") + pack(TOKEN.encode() * 9))
    keep_session(str(tmp_path), SavedSession("id", "/"), Redactor([Secret(TOKEN, "API_TOKEN")]))
    assert [path.name for path in tmp_path.iterdir()] == ["sessions"]
    keep_session(str(tmp_path), SavedSession("id", "/"), Redactor(["another-secret-0123456789"]))
    assert f"sessions/{name}" in zipfile.ZipFile(tmp_path / "session.zip").namelist()


def test_a_kept_session_of_format_1_opens_and_a_damaged_one_is_none(tmp_path):
    found = restore_session(str(ROOT / "fixtures/attempt-sessions/format-1"), str(tmp_path))
    assert found == ("s1", "/state/delegations/3f2a/1/workspace")
    assert (tmp_path / "sessions/pi/s1/session.json").is_file()
    (tmp_path / "session.zip").write_bytes(b"PK damaged")
    assert restore_session(str(tmp_path), str(tmp_path / "sessions")) is None
