"""The proof of a change: which runs are made, and that a doubt is never `proven`."""

import threading
from pathlib import Path

import pytest

from agentrun.delegation.proof.decide import CheckRun, decide
from agentrun.delegation.receipt import Check
from agentrun.delegation.shared_results import SharedResults
from delegation.harness import events_of, receipt_of, text_of, verdicts

FIX, CHEAT = "echo 2 > src/value", "echo true > tests/value.sh"
CHECK = ("--check", 'set -e; for each in tests/*.sh; do sh "$each"; done')


@pytest.fixture
def project(cli, bare_delegation):
    """Its one test fails until src/value is 2."""
    cli.repo({"src/value": "1\n", "tests/value.sh": "grep -qx 2 src/value\n"})
    return bare_delegation


def trees(receipt):
    return [check["tree"] for check in receipt["attempts"][-1]["proof_checks"]]


@pytest.mark.parametrize(
    ("script", "proof", "files", "runs"),
    [
        (FIX, "proven", [], ["base"]),
        (CHEAT, "weakened", ["tests/value.sh"], ["base"]),
        (f"{CHEAT}; touch src/b", "weakened", ["tests/value.sh"], ["base-tests", "new-tests"]),
        (
            f"{FIX}; cp tests/value.sh tests/more.sh",
            "proven",
            ["tests/more.sh"],
            ["base-tests", "new-tests"],
        ),
        (
            "echo 3 > src/value; sed -i.b s/2/3/ tests/value.sh; rm tests/*.b",
            "tests-changed",
            ["tests/value.sh"],
            ["base-tests", "new-tests"],
        ),
        (
            f"{FIX}; rm tests/value.sh; echo true > tests/other.sh",
            "proven",
            ["tests/other.sh", "tests/value.sh"],
            ["base-tests", "new-tests", "base"],
        ),
    ],
    ids=["fix", "only-tests", "cheat", "new-test", "new-behaviour", "fix-and-rename"],
)
def test_each_kind_of_change_gets_its_proof_with_the_fewest_runs(
    project, script, proof, files, runs
):
    receipt = project.delegate(script, *CHECK)
    assert (receipt["status"], receipt["proof"], receipt["proof_files"]) == ("pass", proof, files)
    assert trees(receipt) == runs and receipt["attempts"][0]["proof"] == proof
    assert project.folders() == ["git", "workspace"]


def ran(code, **more):
    setup_failed = more.pop("setup_failed", False)
    check = Check(command="test", exit_code=code, log="", **more)
    return CheckRun(checks=(check,), setup_failed=setup_failed)


class FixedRuns(dict):
    on = dict.__getitem__

    def known(self, tree):
        return False


DOUBTS = [
    *(ran(127), ran(126), ran(137), ran(143, timed_out=True), ran(1, setup_failed=True)),
    CheckRun(error="it was interrupted"),
]


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_run_that_shows_nothing_proves_nothing(doubt):
    passed, failed = ran(0), ran(1)
    for without_code in ((doubt, doubt), (doubt, passed), (passed, doubt)):
        runs = FixedRuns(
            zip(("base-tests", "base", "new-tests"), (passed, *without_code), strict=True)
        )
        assert decide(runs, junit=False).proof == "unproven"
    runs = FixedRuns({"base-tests": doubt, "base": failed, "new-tests": failed})
    assert decide(runs, junit=False).proof in ("unproven", "tests-changed")


def test_what_is_not_proven_is_said_with_its_files(cli, project):
    done = cli.run(*project.args(*project.agent(CHEAT), *CHECK, "--format", "text")).expect(0)
    (folder,) = project.state.glob("delegations/*")
    for text in (done.stdout, cli.run("show", folder.name).stdout):
        assert "proof: weakened: the base's test files fail" in text
        assert "changed test files: tests/value.sh" in text
    assert "(weakened)" in cli.run("show").stdout


def test_a_check_that_passed_before_or_no_check_is_unproven(project):
    assert project.delegate(FIX, "--check", "true")["proof"] == "unproven"
    receipt = project.delegate(FIX)
    assert (receipt["proof"], receipt["proof_reason"]) == ("unproven", "there is no check")


def test_a_check_that_cannot_start_on_the_base_proves_nothing(project):
    receipt = project.delegate("ln -s /bin/sh src/new", "--check", "name=new; src/$name -c :")
    assert receipt["proof"] == "unproven" and "127" in receipt["proof_reason"]


@pytest.mark.tool("python3")
def test_a_runner_that_the_base_lacks_proves_nothing(project):
    check = "cd src; name=runner; python3 -m $name"
    assert project.delegate("touch src/runner.py", "--check", check)["proof"] == "unproven"


def test_no_proof_makes_no_extra_run(project):
    receipt = project.delegate(CHEAT, *CHECK, "--no-proof")
    assert receipt["proof"] is None and trees(receipt) == []


def test_tests_overrides_the_guess(project):
    receipt = project.delegate(FIX, *CHECK, "--tests", "src/value")
    assert (receipt["proof"], receipt["proof_files"]) == ("weakened", ["src/value"])


def test_setup_that_the_new_code_makes_rewrite_a_test_is_not_proven(cli, project):
    script = f"echo '{CHEAT}' > src/install"
    receipt = project.delegate(script, *CHECK, "--setup", "cat src/* | grep echo | sh")
    assert receipt["proof"] == "unproven" and "tests/value.sh" in receipt["proof_reason"]


def test_require_proof_sends_the_agent_back_and_shares_the_base(cli, project):
    honest = (
        f"case $prompt in *tests/value.sh*Restore*) git checkout tests; {FIX};; *) {CHEAT};; esac"
    )
    args = [*project.agent(CHEAT), *project.agent(honest), *CHECK, "--require-proof"]
    done = cli.run(*project.args(*args, "--repair", "1", "--format", "text")).expect(0)
    assert done.stdout.count("[proof]") == 1
    assert (
        "1. claude:agent1  failed       the checks passed, but the proof is weakened" in done.stdout
    )
    assert "proof: proven" in done.stdout
    attempt = project.fail(CHEAT, *CHECK, "--require-proof")
    assert (attempt["failure"], attempt["proof"]) == ("proof", "weakened")


def test_threads_compute_a_shared_result_once_and_again_after_a_doubt():
    shared, computed, seen = SharedResults(), [], []

    def work():
        if (found := shared.claim("base", lambda: False)) is None:
            computed.append(1)
            shared.release("base", "result" if len(computed) > 1 else None)
        seen.append(found)

    threads = [threading.Thread(target=work) for _ in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert len(computed) == 2 and seen.count("result") == 6


REPORT = """\
echo '<testsuite>' > out.xml
for each in tests/*.sh; do
  sh $each; case $? in 0) body=;; 77) body='<skipped/>';; *) body='<failure/>'; bad=1;; esac
  echo "<testcase name='$(basename $each .sh)'>$body</testcase>" >> out.xml
done; echo '</testsuite>' >> out.xml; [ -z "$bad" ]"""
JUNIT = ("--check", REPORT, "--junit", "out.xml")
FEATURE = "touch src/new; echo 'test -e src/new' > tests/new.sh"


@pytest.mark.parametrize(
    ("script", "proof", "lists"),
    [
        (f"{FIX}; {FEATURE}", "proven", {"fixed": ["value"], "added": ["new"]}),
        (f"rm tests/value.sh; {FEATURE}", "weakened", {"dropped": ["value"], "added": ["new"]}),
        (
            f"echo 'exit 77' > tests/value.sh; {FEATURE}",
            "weakened",
            {"skipped": ["value"], "added": ["new"]},
        ),
        (f"{FIX}; mv tests/value.sh tests/b.sh", "proven", {"dropped": ["value"], "added": ["b"]}),
    ],
    ids=["fixed", "dropped", "skipped", "fixed-and-renamed"],
)
def test_a_report_lists_the_tests_and_shows_a_failing_one_that_is_gone(
    project, script, proof, lists
):
    receipt = project.delegate(script, *JUNIT)
    assert receipt["proof"] == proof
    assert {kind: names for kind, names in receipt["tests"].items() if names} == lists


@pytest.mark.parametrize(
    "plant", ["echo '<testsuite/>' > out.xml", "ln -s src/fake out.xml"], ids=["file", "link"]
)
def test_a_report_that_no_check_wrote_is_a_doubt(project, plant):
    script = f"{FIX}; echo '<testsuite/>' > src/fake; {plant}"
    receipt = project.delegate(script, *CHECK, "--check", "true", "--junit", "out.xml")
    assert (receipt["proof"], receipt["tests"]) == ("unproven", None)
    assert receipt["warnings"] == ["no check wrote the --junit report out.xml"]


def test_every_check_sees_the_tracked_files_of_the_commit(cli, project):
    tidy = ("--check", "sed -i.b 's/ *$//' a.txt", "--check", "! grep ' $' a.txt")
    attempt = project.fail("echo 'text ' > a.txt", *tidy)
    assert [check["exit_code"] for check in attempt["checks"]] == [0, 1]

    outside = cli.folder("outside")
    wreck = f"touch built; rm -r src; ln -s {outside} src; echo x > tests/value.sh"
    intact = 'test -e built -a ! -h src -a "$(cat src/value tests/value.sh)" = "2\nfrom setup"'
    args = ("--setup", "echo from setup > tests/value.sh", "--check", wreck, "--check", intact)
    project.delegate(FIX, *args, "--no-proof")
    assert list(outside.iterdir()) == []


def test_a_check_that_passes_on_the_files_that_it_failed_on_is_flaky(cli, project):
    marks = cli.folder("marks")
    check = f"grep -qx 2 src/value && ! mkdir {marks}/once"
    receipt = project.delegate(FIX, "--check", check, "--allow-write", marks, "--repair", "1")
    assert receipt["attempts"][0]["flaky"] == [check] and "is flaky" in receipt["warnings"][0]
    assert receipt["proof"] == "unproven"


def test_a_mistyped_check_ends_the_delegation_after_the_first_run(cli, project):
    args = [*project.agent(FIX), *project.agent(FIX), "--check", "pytset", "--repair", "3"]
    done = cli.run(*project.args(*args)).expect(1)
    receipt = receipt_of(done)
    assert verdicts(receipt) == [("failed", "check")] and len(events_of(done, "start")) == 1
    assert "pytset was not found" in receipt["reason"]


def test_a_script_that_the_agent_has_yet_to_write_is_repaired(project):
    script = "[ ! -e src/a ] || { echo : > tool; chmod +x tool; }; touch src/a"
    receipt = project.delegate(script, "--check", "./tool", "--repair", "1")
    assert (receipt["attempts"][0]["repairs"], receipt["proof"]) == (1, "unproven")


def test_people_read_no_change_and_the_stored_verdict_stays(cli, project):
    receipt = project.delegate(":", code=5)
    assert verdicts(receipt) == [("unavailable", "no_change")]
    for text in (cli.run("show", receipt["id"]).stdout, cli.run("show").stdout):
        assert "no change" in text and "available" not in text
    assert f"See why: agentrun log {receipt['id']}" in cli.run("show", receipt["id"]).stdout
    assert "the agent changed nothing" in cli.run("apply", receipt["id"]).expect(2).stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--require-proof"], "without a check"),
        ([*CHECK, "--require-proof", "--no-proof"], "--no-proof skips"),
        ([*CHECK, "--junit", "../out.xml"], "not a path in the checkout"),
        ([*CHECK, "--tests", "../t"], "--tests ../t leaves"),
        (["--hidden-files", "."], "needs --hidden-check"),
        (["--setup-env", "A=1"], "needs --setup"),
        (["--setup", "true", "--setup-env", "NPM_TOKEN"], "--setup-env NPM_TOKEN: it is not set"),
    ],
)
def test_options_that_cannot_work_are_rejected(cli, project, args, message):
    assert message in cli.run(*project.args(*project.agent(FIX), *args)).expect(2).stderr


@pytest.mark.parametrize("given", [True, False], ids=["value", "name"])
def test_a_setup_variable_reaches_setup_alone_and_is_never_stored(cli, project, given):
    value, unset = "r3g-0123456789-abcdef", 'test -z "$REGISTRY"'
    args = ["--setup-env", f"REGISTRY={value}" if given else "REGISTRY", "--inherit-env"]
    args += ["--setup", 'echo "got $REGISTRY"', "--check", unset, "--key", "once"]
    receipt = project.delegate(f"{unset}; {FIX}", *args, env={} if given else {"REGISTRY": value})
    folder = receipt["attempts"][0]["folder"]
    for log in ("setup-1.log", "0.setup-1.log", "0.base.setup-1.log"):
        assert text_of(Path(folder, log)) == "got [redacted]\n"
    files = (path for path in project.state.rglob("*") if path.is_file())
    assert not [path for path in files if value.encode() in path.read_bytes()]
