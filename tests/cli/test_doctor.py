"""`agentrun doctor`: a row passes only if its check did, and each failure gives its fix."""

import json
import shutil
import signal
import sys

import pytest

from agentrun.doctor.sandbox_checks import evaluate
from agentrun.doctor.scratch_project import ProbeResult
from agentrun.options.values import Options
from agentrun.runner.compatibility import inspect_cli
from agentrun.testing.model_server import ModelServer
from support.clis import RUNTIMES, each_cli
from support.fakes import INIT, emit, result, tool_result, tool_use
from support.harness import KEY, loopback_only, wait_for
from support.restricted import without
from support.strangers import install_plugin

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it replaces bwrap")
#: The status of the sandbox and network rows when their checks pass.
PASSED = "ok" if sys.platform == "linux" else "skip"
FLAGS = " ".join(RUNTIMES["claude-code"].help_needs["--help",])


def doctor(cli, *args, **options):
    """Each row's status and detail, by runtime and check."""
    done = cli.run("doctor", "--json", *args, **options)
    rows = json.loads(done.stdout)
    assert all(list(row) == ["runtime", "check", "status", "detail"] for row in rows)
    done.expect(int(any(row["status"] == "fail" for row in rows)))
    return {(row["runtime"], row["check"]): (row["status"], row["detail"]) for row in rows}


def statuses(rows, runtime):
    return {check: status for (name, check), (status, _) in rows.items() if name == runtime}


def fake_cli(cli, *turn, name="claude", version="9.9.9", flags=FLAGS):
    asked = f'case "$1" in --version) exec echo {version};; --help) exec echo {flags};; esac'
    cli.program(name, "\n".join([asked, *turn]))


@each_cli()
def test_each_real_cli_has_the_release_and_the_flags_that_its_adapter_names(cli, runtime):
    found = inspect_cli(runtime, Options({}), cli.env)
    assert (found.version, found.problem) == (runtime.version_tried, None)


@pytest.mark.cli("claude")
def test_a_real_cli_passes_every_check_and_no_model_service_is_called(cli):
    runtime = RUNTIMES["claude-code"]
    service = runtime.services[0]
    with ModelServer() as server:
        env = {service.keys[0].variable: KEY, "AGENTRUN_BASE_URL": server.url}
        rows = doctor(cli, runtime.name, env=env)
    passed = dict.fromkeys(("executable", "login", "turn"), "ok")
    assert statuses(rows, runtime.name) == passed | {"sandbox": PASSED, "network": PASSED}
    assert rows[runtime.name, "executable"][1].endswith(f" {runtime.version_tried}")
    assert server.connections == 0 and KEY not in str(rows)
    assert list(cli.cwd.iterdir()) == []
    cli.expect_nothing_left()


@pytest.mark.sandbox
def test_debug_keeps_the_temp_dirs(cli):
    assert statuses(doctor(cli, "--debug"), "exec") == {"sandbox": PASSED, "network": PASSED}
    assert list(cli.tmp.iterdir())


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "options",
    [[], ["--network", "full"], ["--allow-host", "@pypi"], ["--allow-write", "../tmp"]],
    ids=" ".join,
)
def test_with_no_cli_installed_it_still_checks_the_sandbox(cli, options):
    rows = doctor(cli, *options)
    assert statuses(rows, "exec") == {"sandbox": PASSED, "network": PASSED}
    assert {rows[name, "executable"][0] for name in RUNTIMES} == {"skip"}


def test_a_missing_cli_fails_only_if_it_is_named(cli):
    assert doctor(cli)["codex", "executable"][0] == "skip"
    ((status, detail),) = doctor(cli, "codex").values()
    assert status == "fail" and "npm install -g @openai/codex" in detail


def test_a_cli_that_lacks_a_flag_fails_and_gets_no_turn(cli):
    fake_cli(cli, flags=FLAGS.replace("--strict-mcp-config", ""))
    rows = doctor(cli, "claude")
    status, detail = rows["claude", "executable"]
    assert status == "fail" and "lacks --strict-mcp-config; install a release" in detail
    assert rows["claude", "turn"][0] == "skip"


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ("exit 0", "the run ended as failed"),
        (emit(INIT, tool_use(command="x"), tool_result(), result()), "its command did not run"),
        ("sleep 999", "the run ended as timeout"),
    ],
    ids=["silent", "pretending", "stuck"],
)
def test_a_turn_passes_only_if_the_command_ran(cli, turn, cause):
    fake_cli(cli, turn)
    rows = doctor(cli, "claude", "--timeout", "3" if "sleep" in turn else "120")
    assert "9.9.9; the adapter was tried with" in rows["claude", "executable"][1]
    status, detail = rows["claude", "turn"]
    assert status == "fail" and cause in detail and "--script demo" in detail


def test_the_login_row_takes_the_run_s_env_options_and_shows_no_key(cli):
    fake_cli(cli)
    status, detail = doctor(cli, "claude")["claude", "login"]
    assert status == "fail" and "set ANTHROPIC_API_KEY" in detail
    cli.write(cli.cwd / ".env", f'\ufeffexport ANTHROPIC_AUTH_TOKEN="{KEY}"\r\n')
    rows = doctor(cli, "claude", "--env-file", ".env")
    assert rows["claude", "login"][0] == "ok" and KEY not in str(rows)
    assert "ANTHROPIC_AUTH_TOKEN" in rows["claude", "login"][1]


def test_a_login_is_found_and_neither_shown_nor_refreshed(cli):
    fake_cli(cli)
    tokens = {"accessToken": "sk-ant-oat-made-up", "refreshToken": "made-up-refresh"}
    body = json.dumps({"claudeAiOauth": tokens | {"expiresAt": 1000}})
    file = cli.write(cli.home / ".claude/.credentials.json", body)
    status, detail = doctor(cli, "claude")["claude", "login"]
    assert status == "ok" and ".credentials.json" in detail and "made-up" not in detail
    assert "the agent can read it" in detail and "the next run refreshes it" in detail
    assert file.read_text() == body
    assert doctor(cli, "claude", "--auth", "key")["claude", "login"][0] == "fail"
    both = doctor(cli, "claude", env={"ANTHROPIC_API_KEY": KEY})["claude", "login"]
    assert both[0] == "ok" and "ANTHROPIC_API_KEY is billed" in both[1]


def test_without_a_sandbox_the_sandbox_and_network_checks_are_skipped(cli):
    rows = doctor(cli)
    assert statuses(rows, "exec") == {"sandbox": "skip", "network": "skip"}
    assert "--sandbox off" in rows["exec", "sandbox"][1]


@linux_only
def test_a_sandbox_that_does_not_start_gives_the_fix_and_starts_no_cli(cli):
    cli.program("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    for name in ("claude", "codex"):
        cli.program(name, f"touch {cli.root}/started")
    old = {"prefix": without("landlock")}
    rows = doctor(cli, "claude", "--sandbox", "on", **old)
    status, detail = rows["claude", "sandbox"]
    assert status == "fail" and "uid map" in detail and "Linux 5.19 or later" in detail
    assert {rows["claude", check][0] for check in ("executable", "network", "turn")} == {"skip"}
    text = cli.run("doctor", "claude", "codex", "--sandbox", "on", **old).expect(1).stdout
    assert text.count("Landlock") == 1 and "[fail] codex   sandbox     as for claude\n" in text
    assert not (cli.root / "started").exists()

    status, detail = doctor(cli, "claude", "--sandbox", "relax", **old)["claude", "sandbox"]
    assert status == "skip" and "running without a sandbox" in detail


@linux_only
@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("leak", "check", "cause"),
    [
        ('--bind "$tmp" "$tmp"', "sandbox", "succeeded and a denied file was read"),
        ('--ro-bind "$tmp" "$tmp"', "sandbox", "a denied file was read"),
        ("--share-net", "network", "a port that no rule allows was reached"),
    ],
)
def test_a_sandbox_that_leaks_fails(cli, leak, check, cause):
    bwrap = shutil.which("bwrap")
    cli.program("bwrap", f'tmp={cli.tmp}; shift 2; exec {bwrap} --args 5 {leak} "$@"')
    forced = ("--sandbox-backend", "bubblewrap")
    status, detail = doctor(cli, *forced, prefix=loopback_only())["exec", check]
    assert status == "fail" and cause in detail


@linux_only
@pytest.mark.sandbox
def test_it_says_which_back_end_is_used_and_why(cli):
    rows = doctor(cli, prefix=without("namespaces"))
    status, detail = rows["exec", "sandbox"]
    assert status == rows["exec", "network"][0] == "ok" and detail.startswith("landlock: ")
    assert "because bubblewrap cannot start (" in detail


def test_seatbelt_is_unverified_even_where_its_probes_pass_and_fails_where_they_do_not():
    tried = ProbeResult("seatbelt", "", ())
    status, detail = evaluate(tried, {"a leak": False}, True, "all passed")
    assert status == "skip" and detail.startswith("unverified")
    assert evaluate(tried, {"a leak": True}, True, "").status == "fail"
    assert evaluate(tried, {"a leak": False}, False, "").status == "fail"


def test_an_unverified_runtime_is_marked_whether_installed_or_not(cli):
    unverified = {name for name, runtime in RUNTIMES.items() if not runtime.version_tried}
    install_plugin(cli, "acme")
    fake_cli(cli, name="acme")
    rows = doctor(cli)
    marked = {name for (name, _), (_, detail) in rows.items() if detail.startswith("unverified")}
    assert marked == unverified | {"acme"}
    assert statuses(rows, "acme")["plugin"] == statuses(rows, "acme")["turn"] == "skip"


def test_a_program_that_the_cli_s_tools_need_has_a_row(cli):
    install_plugin(cli, "acme", fields="needs={'sh': '', 'finder': 'get finder'}")
    fake_cli(cli, name="acme")
    rows = doctor(cli, "acme")
    assert rows["acme", "sh"][0] == "ok"
    assert rows["acme", "finder"][0] == "fail" and "`get finder`" in rows["acme", "finder"][1]


def test_a_broken_plugin_has_its_row_and_harms_no_other(cli):
    fake_cli(cli)
    before = doctor(cli)
    install_plugin(cli, "acme", source="print('noise'); raise OSError('no \\x1b[2J luck')")
    rows = doctor(cli)
    status, detail = rows.pop(("acme", "plugin"))
    assert status == "fail" and "luck" in detail and "stranger-acme 1.0" in detail
    assert rows == before
    assert "no \\x1b[2J luck" in cli.run("doctor", "acme").expect(1).stdout


def test_a_profile_is_checked_with_its_own_options(cli):
    fake_cli(cli)
    config = f"""
        [profiles.mine]
        runtime = "claude-code"
        env = ["ANTHROPIC_API_KEY={KEY}"]
        [profiles.codex]
        enabled = false
    """
    cli.write(cli.home / ".config/agentrun/config.toml", config)
    rows = doctor(cli, "mine", "claude", "codex")
    assert (rows["mine", "login"][0], rows["claude", "login"][0]) == ("ok", "fail")
    assert statuses(rows, "codex") == {"options": "fail"}
    assert statuses(doctor(cli), "codex") == {"options": "skip"}


@pytest.mark.cli("kimi")
def test_any_acp_agent_is_checked_by_its_command(cli):
    start = (
        "KIMI_MODEL_NAME=any KIMI_MODEL_API_KEY=$OPENAI_API_KEY "
        "KIMI_MODEL_BASE_URL=$OPENAI_BASE_URL exec kimi acp"
    )
    args = ["acp", "--model", "compatible/auto", "--", "sh", "-c", start]
    with ModelServer([], key=KEY) as server:
        rows = doctor(cli, *args, env={"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": server.url})
    assert {rows["acp", check][0] for check in ("executable", "login", "turn")} == {"ok"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["codx"], "did you mean 'codex'"),
        (["--allow-host", "https://a.example/x"], "a rule is a host"),
        (["--env-file", "absent"], "absent"),
        (["--", "command"], "for one runtime"),
        (["--jsno"], "did you mean '--json'"),
    ],
)
def test_bad_input_is_one_line_and_no_rows(cli, args, cause):
    done = cli.run("doctor", *args).expect(2)
    assert done.stdout == "" and cause in done.stderr and done.stderr.count("\n") == 1


def test_an_interrupt_ends_it_and_leaves_nothing(cli):
    fake_cli(cli, f"touch {cli.root}/started; sleep 999")
    process = cli.start("doctor", "claude", "codex")
    wait_for((cli.root / "started").exists, "the turn")
    process.send_signal(signal.SIGINT)
    text = cli.finish(process).expect(130).stdout
    assert text.startswith("[ok]   claude  executable  ") and " turn " not in text
    cli.expect_nothing_left()
