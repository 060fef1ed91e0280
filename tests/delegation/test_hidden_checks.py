"""Hidden checks decide the verdict, and the agent learns only that one has failed."""

import pytest

from delegation.harness import events_of, receipt_of, text_of, verdicts
from support.servers import WebServer

pytestmark = pytest.mark.sandbox
IN_FILE, IN_COMMAND = "marker-of-the-file", "marker-of-the-command"
HIDDEN_CHECK = f"sh tests/hidden.sh # {IN_COMMAND}"


@pytest.fixture
def hidden(cli, delegation):
    """The flags of a hidden check that runs src/app.py as a script, and needs it to print 2."""
    test = f'echo {IN_FILE}; test "$(sh src/app.py)" = 2 || exit 42\n'
    folder = cli.write("hidden/tests/hidden.sh", test).parents[1]
    return ["--hidden-check", HIDDEN_CHECK, "--hidden-files", folder]


def test_a_hidden_check_counts_for_the_verdict_and_the_proof(delegation, hidden):
    visible = ("--check", "test ! -e tests/hidden.sh")
    receipt = delegation.delegate("echo 'echo 2' > src/app.py", *hidden, *visible)
    assert (receipt["proof"], receipt["changed_paths"]) == ("proven", ["src/app.py"])
    check = receipt["attempts"][0]["checks"][1]
    assert (check["command"], check["hidden"]) == ("hidden check 1", True)
    assert text_of(check["log"]) == f"$ {HIDDEN_CHECK}\n{IN_FILE}\n"


def test_a_file_or_link_in_the_commit_does_not_replace_a_hidden_file(cli, delegation, hidden):
    outside = cli.folder("outside")
    for script in ("mkdir tests; echo : > tests/hidden.sh", f"ln -s {outside} tests"):
        assert delegation.fail(script, *hidden)["reason"] == "hidden check 1 exited 42"
    assert list(outside.iterdir()) == []


@pytest.mark.tool("curl")
def test_nothing_of_a_hidden_check_reaches_the_agent_in_any_round(cli, delegation, hidden):
    shared = cli.folder("shared")
    config = cli.write("settings/config.toml", f'hidden_check = ["{HIDDEN_CHECK}"]\n')
    with WebServer({"/": b"hello"}) as server:
        code = (
            f"for to in {shared} ~/.cache /tmp ../workspace; do cp tests/hidden.sh $to/copy; done; "
            f"curl -s http://localhost:{server.port}/"
        )
        places = f"{cli.root}/hidden {config} {shared} ~/.cache/ /tmp {delegation.state} .. ."
        look = f"grep -rhs 'marker-of-th[e]' {places} /proc/[0-9]*/cmdline /proc/[0-9]*/environ"
        script = f"{look} >> seen || :"
        script += "; git cat-file --batch-all-objects --batch | grep -a 'marker-of' >> seen || :"
        script += f"; echo '{code}' > src/app.py; echo >> rounds"
        args = [*hidden[2:], "--config", config, "--repair", "1", "--setup", "true"]
        args += ["--allow-read", cli.root, "--allow-write", shared]
        args += ["--allow-host", f"localhost:{server.port}"]
        done = cli.run(*delegation.args(*delegation.agent(script), *args)).expect(1)
    receipt = receipt_of(done)
    (attempt,) = receipt["attempts"]
    assert (attempt["failure"], attempt["repairs"]) == ("check", 1)
    assert "seen" in attempt["changed_paths"] and IN_FILE in text_of(attempt["checks"][0]["log"])
    shown = cli.run("show", receipt["id"]).stdout
    assert "marker-of-the" not in done.stdout + done.stderr + shown + text_of(attempt["patch"])
    repair = events_of(done, "prompt")[-1]["text"]
    assert "which you cannot see, failed" in repair and "42" not in repair
    assert server.requests == [] and list(shared.iterdir()) == []
    assert "hidden checks have no network" in receipt["warnings"][0]


def test_the_history_of_another_repository_that_has_the_files_is_denied(cli, delegation, hidden):
    cli.repo({"README": "Tests.\n"}, cwd=hidden[3])
    inner = [*hidden[:3], hidden[3] / "tests"]
    script = f"git -C {hidden[3]} show HEAD:tests/hidden.sh > seen || touch denied"
    assert "denied" in delegation.fail(script, *inner, "--allow-read", cli.root)["changed_paths"]


def test_what_cannot_be_hidden_is_refused(cli, delegation, hidden):
    def refusal(*args):
        return cli.run(*delegation.args(*delegation.agent(":"), *args)).expect(2).stderr

    folder = hidden[3]
    assert "no sandbox" in refusal(*hidden, "--sandbox", "off")
    assert "would show" in refusal(*hidden, "--allow-read", folder / "tests")
    assert "is tracked" in refusal(*hidden[:3], "src")
    cli.write(delegation.repo / "local/test.sh", "exit 1\n")
    assert "--copy local would show" in refusal(*hidden[:3], "local", "--copy", "local")
    cli.git("hash-object", "-w", folder / "tests/hidden.sh")
    assert "tests/hidden.sh is in the history" in refusal(*hidden)
    (folder / "link").symlink_to("tests/hidden.sh")
    assert "has the link" in refusal(*hidden)


def test_verify_runs_the_saved_hidden_checks(cli, delegation, hidden):
    failed = delegation.delegate("echo 'echo 3' > src/app.py", *hidden, code=1)
    again = receipt_of(cli.run("verify", failed["id"]).expect(1))
    assert verdicts(again) == [("failed", "check")] and again["reason"].endswith("exited 42")
