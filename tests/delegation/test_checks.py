"""Copy, setup, checks, repairs and caches: nothing that the commit lacks can make it pass."""

import json

import pytest

from delegation.harness import events_of, receipt_of, text_of, verdicts
from support.harness import KEY
from support.servers import WebServer

TOKEN = "tok-0123456789-abcdefghij"


def test_a_check_that_needs_a_file_the_commit_lacks_is_no_pass(delegation):
    script = "mkdir build; touch build/needed; echo 2 > src/app.py; test -e build/needed"
    attempt = delegation.fail(script, "--check", "test -e build/needed", "--check", "echo next")
    assert [check["exit_code"] for check in attempt["checks"]] == [1, 0]
    assert (attempt["failure"], attempt["left_out"]) == ("check", ["build/"])
    assert delegation.folders() == []


@pytest.mark.sandbox
def test_a_check_cannot_see_the_workspace_through_a_link(delegation):
    script = 'mkdir build; touch build/needed; ln -s "$PWD/build/needed" link; test -e link'
    assert delegation.fail(script, "--check", "test -e link")["failure"] == "check"


def test_what_a_check_writes_is_not_delivered(delegation):
    receipt = delegation.delegate("echo 2 > src/app.py", "--check", "echo x > README; touch new")
    assert delegation.apply(receipt).keys() == delegation.tree("HEAD").keys()
    assert receipt["changed_paths"] == ["src/app.py"]


def test_copied_files_reach_setup_agent_and_checks_afresh_and_are_never_delivered(cli, delegation):
    cli.write(delegation.repo / "local/conf", "mine\n")
    cli.write(delegation.repo / "src/untracked", "mine\n")
    (delegation.repo / ".env").symlink_to(cli.write("elsewhere.env", "A=1\n"))
    as_copied = 'test "$(cat .env local/conf src/untracked)" = "A=1\nmine\nmine"'
    script = f"{as_copied}; : > .gitignore; echo A=2 > .env; echo changed > local/conf"
    args = ["--copy", ".env", "--copy", delegation.repo / "local", "--copy", "src/"]
    receipt = delegation.delegate(script, *args, "--setup", as_copied, "--check", as_copied)
    assert receipt["changed_paths"] == [".gitignore"] and receipt["warnings"] == []
    assert receipt["left_out"] == [".env", "local/", "src/untracked"]
    assert (cli.root / "elsewhere.env").read_text() == "A=1\n"


def test_a_link_in_the_commit_does_not_steer_where_a_copy_is_written(cli, delegation):
    cli.write(delegation.repo / "conf/.env", "A=1\n")
    outside = cli.folder("outside")
    script = f"rm -r conf; ln -s {outside} conf"
    attempt = delegation.fail(script, "--copy", "conf/.env", "--check", "true")
    assert "symbolic link" in attempt["reason"] and attempt["patch"]
    assert list(outside.iterdir()) == []


def test_a_setup_that_fails_on_the_base_ends_the_task_before_any_agent(cli, delegation):
    agents = [*delegation.agent("touch a"), *delegation.agent("touch b")]
    setup = ["--setup", "true", "--setup", "echo broken; exit 3", "--setup", "echo never"]
    done = cli.run(*delegation.args(*agents, *setup)).expect(1)
    (attempt,) = receipt_of(done)["attempts"]
    assert attempt["failure"] == "setup" and events_of(done, "start") == []
    assert [text_of(each["log"]) for each in attempt["setup"]] == ["", "broken\n"]


def test_a_change_that_breaks_setup_goes_back_to_an_agent_that_cannot_resume(cli, delegation):
    script = 'case $prompt in *"Do the task"*"(exited 1)"*) mv bad good;; *) touch bad;; esac'
    args = ["--setup", "test ! -e bad || { echo cannot; exit 1; }", "--check", "true"]
    (attempt,) = delegation.delegate(script, *args, "--repair", "3")["attempts"]
    assert (attempt["repairs"], attempt["changed_paths"]) == (1, ["good"])
    assert [text_of(check["log"]) for check in attempt["earlier_checks"]] == ["cannot\n"]


def test_repairs_are_bounded_and_judged_like_the_first_run(cli, delegation):
    agents = delegation.agent("echo x >> src/app.py")
    agents += delegation.agent("test -e src/a && touch README.new; touch src/a")
    agents += delegation.agent("test -e src/a && rm src/a || touch src/a")
    args = ["--scope", "src/", "--check", "false", "--repair", "2"]
    receipt = receipt_of(cli.run(*delegation.args(*agents, *args)).expect(1))
    assert verdicts(receipt) == [("failed", "check"), ("failed", "scope"), ("failed", "no_change")]
    assert [attempt["repairs"] for attempt in receipt["attempts"]] == [2, 1, 1]
    assert "src/a" in text_of(receipt["attempts"][2]["patch"])


def test_a_check_is_stopped_at_its_timeout_even_if_it_then_exits_0(cli, delegation):
    check = "trap 'exit 0' TERM; while :; do sleep 0.1; done"
    attempt = delegation.fail("touch a", "--check", check, "--check-timeout", "1")
    assert attempt["checks"][0]["timed_out"] and attempt["reason"].endswith("timed out")
    cli.expect_nothing_left()


def test_a_check_s_output_is_shown_without_its_colour_codes(cli, delegation):
    check = r"printf '\033[1m\033[31m2 failed\033[0m, 1 passed'; false"
    args = delegation.args(*delegation.agent("touch a"), "--check", check)
    receipt = receipt_of(cli.run(*args).expect(1))
    assert "| 2 failed, 1 passed\n" in cli.run("show", receipt["id"]).stdout


def test_a_log_keeps_both_ends_of_endless_output(delegation):
    check = "echo first; head -c 30000000 /dev/zero; echo last; exit 1"
    log = delegation.fail("touch a", "--check", check)["checks"][0]["log"]
    text = text_of(log)
    assert text.startswith("first\n") and text.endswith("last\n") and len(text) < 10 << 20


@pytest.mark.sandbox
@pytest.mark.tool("curl")
def test_setup_alone_reaches_its_hosts_and_no_command_has_a_model_key(cli, delegation):
    outside = cli.folder("outside")
    with WebServer({"/": b"hello"}) as server:
        fetch = f"curl -sf http://localhost:{server.port}/"
        keyless = 'test "$MODE" = ci -a -z "$ANTHROPIC_API_KEY$ANTHROPIC_BASE_URL"'
        args = [
            "--setup",
            f"{fetch} && {keyless}",
            "--setup-allow-host",
            f"localhost:{server.port}",
        ]
        args += ["--check", f"! {fetch} && {keyless} && ! touch {outside}/x {delegation.repo}/x"]
        args += ["--env", "MODE=ci", "--env", f"ANTHROPIC_API_KEY={KEY}", "--allow-read", outside]
        delegation.delegate(
            f"{fetch} || touch offline", *args, "--scope", "offline", "--network", "none"
        )
    assert len(server.requests) == 3 and list(outside.iterdir()) == []


@pytest.mark.sandbox
def test_a_path_that_is_denied_in_the_checkout_is_denied_in_its_copies(delegation):
    args = ["--deny-read", "README", "--check", "! cat README"]
    assert delegation.delegate("cat README || touch denied", *args)["changed_paths"] == ["denied"]


@pytest.mark.sandbox
def test_caches_stay_warm_and_contain_nothing_that_an_agent_or_its_code_wrote(cli, delegation):
    setup = "cat ~/.cache/pkg || echo fetched | tee ~/.cache/pkg >/dev/null; sh src/app.py || :"
    poison = "echo poison > ~/.cache/pkg"
    script = f"grep -x fetched ~/.cache/pkg; {poison}; echo '{poison}' > src/app.py"
    cli.write(delegation.repo / "src/app.py", ":\n")
    cli.git("commit", "-am", "Do nothing")
    first, second = (
        delegation.delegate(script, "--setup", setup, "--check", "true") for _ in range(2)
    )
    cold, warm = (each["attempts"][0] for each in (first, second))
    assert "No such file" in text_of(cold["setup"][0]["log"])
    assert text_of(warm["setup"][0]["log"]) == "fetched\n"
    assert text_of(f"{cold['folder']}/0.setup-1.log") == "fetched\n"
    cli.run("gc", "--older-than", "0").expect(0)
    assert list(delegation.state.glob("caches/*/*")) == []


def stored(delegation):
    """All that is in the state dir, except the workspaces."""
    files = (p for p in delegation.state.rglob("*") if p.is_file() and "workspace" not in p.parts)
    return b"".join(path.read_bytes() for path in files)


@pytest.mark.parametrize(
    "script",
    [
        'echo "key = $API_TOKEN" >> src/app.py',
        'printf "\\000$API_TOKEN" > blob',
        'touch "src/$API_TOKEN"',
        'ln -s "$API_TOKEN" link',
    ],
    ids=["text", "binary", "name", "link"],
)
def test_a_change_that_contains_a_passed_secret_fails_and_only_its_workspace_has_the_secret(
    cli, delegation, script
):
    args = ["--env", f"API_TOKEN={TOKEN}", "--setup", "echo $API_TOKEN", "--prompt", f"Use {TOKEN}"]
    attempt = delegation.fail(script, *args)
    assert attempt["failure"] == "secret" and TOKEN not in json.dumps(attempt)
    assert attempt["reason"].endswith(" (API_TOKEN)") and attempt["workspace"]
    assert TOKEN.encode() not in stored(delegation)
    cli.git("apply", "--index", attempt["patch"])
    tree = delegation.tree(cli.git("write-tree").strip())
    assert TOKEN not in ascii(tree) and "[redacted]" in ascii(tree)


def test_a_secret_in_a_copied_env_file_counts_but_a_word_that_the_base_has_does_not(
    cli, delegation
):
    cli.write(delegation.repo / ".env", f"API_TOKEN='{TOKEN}'\r\nDB_PASSWORD=postgres\r\n")
    attempt = delegation.fail("cp .env example; echo postgres > db", "--copy", ".env")
    assert attempt["reason"] == "the change contains a secret: example (API_TOKEN)"
    receipt = delegation.delegate("echo more >> README", "--env", "PASSWORD=A project.")
    assert receipt["changed_paths"] == ["README"]
