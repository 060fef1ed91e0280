from pathlib import Path
from xml.etree import ElementTree

import pytest

from agentrun.errors import Rejected
from work.driving import artifact, files_holding, log, settled

pytestmark = pytest.mark.sandbox


def ci(ledger, work, *args):
    return settled(ledger, ledger.start(work, "ci", args))


def test_checks_run_in_order_until_one_fails(ledger, work):
    checks = ["echo one >first", r"cat first; printf '<\033[31m\377\n' >&2; exit 3", "touch third"]
    ended = ci(ledger, work, *(f"--check={check}" for check in checks))
    assert (ended.projection.outcome, ended.latest.detail) == ("failed", "check 2 (cat) exited 3")
    assert artifact(ended, "check-2.log").read_bytes() == b"one\n<\x1b[31m\xff\n"
    assert not Path("third").exists()
    cases = ElementTree.parse(artifact(ended, "junit.xml")).findall("testsuite/testcase")
    assert [[child.tag for child in case] for case in cases] == [[], ["failure"], ["skipped"]]
    assert cases[1][0].text == "one\n<\\x1b[31m\ufffd\n"


def test_a_check_is_in_the_sandbox(ledger, work, project):
    outside = project.parent / "outside"
    check = f"touch inside; touch {outside}; ! test -e {ledger.state_dir}/ledger.sqlite3"
    assert ci(ledger, work, check).projection.outcome == "succeeded"
    assert Path("inside").exists()
    assert not outside.exists()


def test_a_report_is_kept_only_if_a_check_wrote_it_as_a_plain_file(ledger, work, project):
    (project.parent / "private.xml").write_text("private")
    Path("old.xml").write_text("old")
    names = ["new.xml", "old.xml", "link.xml", "up/private.xml", "pipe.xml", "none.xml"]
    check = "echo new >new.xml; ln -s ../private.xml link.xml; ln -s .. up; mkfifo pipe.xml"
    ended = ci(ledger, work, *(f"--junit={name}" for name in names), "sh", "-c", check)
    kept = [ref.native_id for ref in ended.refs if ref.metadata.get("format") == "junit"]
    assert kept == ["junit.xml", "1-new.xml"]
    assert artifact(ended, "1-new.xml").read_text() == "new\n"
    assert log(ledger, ended).count("is not kept") == 5


def test_a_passed_secret_is_in_no_log_and_no_artifact(ledger, work):
    check = 'echo "$API_KEY" >out.xml; printf hunter2-; sleep 0.2; echo hunter2; exit 1'
    Path("variables").write_text("API_KEY=hunter2-hunter2\n")
    ended = ci(ledger, work, "--env-file", "variables", "--junit", "out.xml", "--check", check)
    assert artifact(ended, "check-1.log").read_text() == "[redacted]\n"
    assert not files_holding(ledger, "hunter2-hunter2")


def test_a_check_that_runs_too_long_fails(ledger, work):
    ended = ci(ledger, work, "--timeout", "0.2", "sleep", "99")
    assert (ended.projection.outcome, ended.latest.detail) == (
        "failed",
        "check 1 (sleep) timed out",
    )


def test_a_flood_of_output_is_cut_and_its_end_still_says_why_it_failed(ledger, work):
    ended = ci(ledger, work, "head -c 80000000 /dev/zero; echo 3 tests failed; exit 1")
    failure = ElementTree.parse(artifact(ended, "junit.xml")).find("*/*/failure")
    assert failure.text.endswith("3 tests failed\n")
    for path in (artifact(ended, "check-1.log"), ledger.turn(ended).log):
        assert 64 << 20 < path.stat().st_size < 65 << 20
        left_out = 80_000_000 + len("3 tests failed\n") - (64 << 20)
        assert f"agentrun: {left_out:,} bytes are left out".encode() in path.read_bytes()
        path.unlink()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "needs a command"),
        (["--check", " "], "blank"),
        (["make test", "make lint"], "as a --check"),
        (["--junit", "../out.xml", "true"], "no file within"),
        (["--allow-write", "nowhere", "true"], "does not exist"),
        (["--chek", "true"], "did you mean '--check'"),
    ],
)
def test_bad_args_are_rejected(ledger, work, args, message):
    with pytest.raises(Rejected, match=message):
        ledger.start(work, "ci", args)
