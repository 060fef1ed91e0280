"""`agentrun verify`, of a commit and of a saved attempt."""

import pytest

import agentrun
from agentrun.delegation.storage.terms import saved_terms
from agentrun.options.values import Options
from delegation.harness import receipt_of, regular, verdicts
from support.programs import ROOT

CHECK = ("--check", "sh tests/value.sh")
FIX = "echo 2 > src/value"


@pytest.fixture
def project(cli, bare_delegation):
    cli.repo({"src/value": "1\n", "tests/value.sh": "grep -qx 2 src/value\n"})
    cli.git("branch", "start")
    return bare_delegation


def commit(cli, files):
    for name, text in files.items():
        cli.write(cli.cwd / name, text)
    cli.git("add", "-A")
    cli.git("commit", "-m", "Change it")
    return cli.git("rev-parse", "HEAD").strip()


def verify(cli, *args, code=0):
    return receipt_of(cli.run("verify", *args).expect(code))


def test_a_commit_gets_the_verdict_and_proof_of_a_delegation(cli, project):
    cheat = commit(cli, {"tests/value.sh": "true\n"})
    wrong = commit(cli, {"tests/value.sh": "grep -qx 2 src/value\n", "src/value": "3\n"})
    fixed = commit(cli, {"src/value": "2\n"})
    terms, before = ("--base", "start", *CHECK), project.checkout()

    receipt = verify(cli, "HEAD", *terms)
    assert (receipt["proof"], receipt["changed_paths"]) == ("proven", ["src/value"])
    assert receipt["transport_commit"] == receipt["verifies"] == fixed
    assert verify(cli, cheat, *terms)["proof"] == "weakened"
    assert verdicts(verify(cli, cheat, *terms, "--require-proof", code=1)) == [("failed", "proof")]
    assert verdicts(verify(cli, wrong, *terms, code=1)) == [("failed", "check")]
    assert verdicts(verify(cli, fixed, *terms, "--scope", "tests/", code=1)) == [
        ("failed", "scope")
    ]
    assert verdicts(verify(cli, "start", *terms, code=5)) == [("unavailable", "no_change")]
    assert project.checkout() == before
    assert "+2" in cli.run("show", receipt["id"], "--diff").stdout


def test_a_base_that_has_moved_on_is_taken_where_the_histories_part(cli, project):
    start, fixed = cli.git("rev-parse", "HEAD").strip(), commit(cli, {"src/value": "2\n"})
    cli.git("checkout", "start")
    commit(cli, {"other": "x\n"})
    receipt = verify(cli, fixed, "--base", "start", *CHECK)
    assert (receipt["base"], receipt["changed_paths"]) == (start, ["src/value"])
    assert "not an ancestor" in receipt["warnings"][0]


def test_an_attempt_whose_check_was_mistyped_is_applied_once_it_passes(cli, project):
    script = f"{FIX}; printf '\\000 \\r\\n' > src/binary"
    id = project.delegate(script, "--check", "pytset", "--scope", "src/", code=1)["id"]
    assert verdicts(verify(cli, id, code=1)) == [("failed", "check")]
    cli.run("apply", id).expect(2)

    receipt = verify(cli, id[:6], *CHECK)
    assert (receipt["proof"], receipt["verifies"], receipt["scope"]) == ("proven", id, ["src/"])
    assert f"agentrun apply {id}" in cli.run("show", id).stdout
    assert project.apply(receipt | {"id": id})["src/binary"] == regular(b"\0 \r\n")


def test_an_attempt_that_timed_out_is_checked_with_the_options_that_it_had(cli, project):
    args = [*CHECK, "--setup", 'test "$LEVEL" = 2', "--env", "LEVEL=2", "--timeout", "3"]
    failed = project.delegate(f"{FIX}; sleep 60", *args, code=1)
    assert verdicts(failed) == [("failed", "timeout")]
    assert "--env LEVEL" in cli.run("verify", failed["id"]).expect(2).stderr
    assert verify(cli, failed["id"], "--env", "LEVEL=2")["proof"] == "proven"


def test_no_check_excuses_a_scope_or_a_secret(cli, project):
    strayed = project.delegate(f"{FIX}; touch stray", *CHECK, "--scope", "src/", code=1)
    assert verdicts(verify(cli, strayed["id"], code=1)) == [("failed", "scope")]
    secret = ("--env", "API_TOKEN=tok-0123456789-abcdefghij")
    leaked = project.delegate("echo $API_TOKEN > src/key", *secret, code=1)
    assert "cannot pass" in cli.run("verify", leaked["id"]).expect(2).stderr
    commit(cli, {"src/key": secret[1]})
    assert verdicts(verify(cli, "HEAD", "--base", "start", *secret, code=1)) == [
        ("failed", "secret")
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["HEAD"], "add --base"),
        (["nothing", "--base", "start"], "nothing is not a commit"),
        (["HEAD", "--base", "nothing"], "--base nothing is not a commit"),
        (["HEAD", "--base", "start", "--attempt", "1"], "--attempt is for a delegation"),
    ],
)
def test_bad_input_is_rejected(cli, project, args, message):
    assert message in cli.run("verify", *args).expect(2).stderr


def test_saved_terms_of_format_1_are_read():
    terms = saved_terms(ROOT / "fixtures/terms/format-1", Options({"env": ("LEVEL=2",)}))
    assert (terms.check, terms.require_proof) == (("make test",), True)
    assert terms.env == ("API_TOKEN", "LEVEL=2")


def test_a_check_that_contains_a_secret_is_not_saved(cli, project):
    token = "tok-0123456789-abcdefghij"
    args = ("--base", "start", "--env", "API_TOKEN", "--check", f"test {token}", "--no-proof")
    commit(cli, {"src/value": "2\n"})
    id = receipt_of(cli.run("verify", "HEAD", *args, env={"API_TOKEN": token}).expect(0))["id"]
    assert token not in (project.state / f"delegations/{id}/terms.json").read_text()
    assert "ran with --check" in cli.run("verify", id).expect(2).stderr


def test_python_verifies_too(cli, project, as_user):
    commit(cli, {"src/value": "2\n"})
    events = []
    receipt = agentrun.verify("HEAD", base="start", check=[CHECK[1]], on_event=events.append)
    assert receipt.proof == "proven" and events[-1] == receipt == agentrun.show(receipt.id)
    with pytest.raises(agentrun.Rejected, match="verify takes no --repair"):
        agentrun.verify("HEAD", base="start", repair=1)
