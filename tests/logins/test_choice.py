"""Which credential a run takes. Choosing needs no CLI, and changes nothing."""

import json
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.plugin import Runtime
from agentrun.runner.auth.select import choose_access
from logins.kinds import ALL, CLAUDE, CODEX, PI_CLAUDE, PI_CODEX, files_in, name_of, warnings
from support.clis import RUNTIMES
from support.fakes import INIT, emit, fake_claude, result
from support.harness import KEY

each_kind = pytest.mark.parametrize("kind", ALL, ids=name_of)
KEYS = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}


def choose(cli, runtime, env=None, **options):
    runtime = RUNTIMES[runtime] if isinstance(runtime, str) else runtime
    return choose_access(runtime, Options(options), cli.env | (env or {}))


def refusal(*args, **options):
    with pytest.raises(Rejected) as raised:
        choose(*args, **options)
    return str(raised.value)


@each_kind
def test_auto_takes_a_key_and_says_that_there_is_a_login(cli, kind):
    assert choose(cli, kind.runtime, KEYS).warnings == ()
    kind.log_in(cli)
    access = choose(cli, kind.runtime, KEYS)
    (warning,) = access.warnings
    assert access.source == "key" and warning.startswith(f"{access.origin} is billed")
    assert str(cli.home / kind.file) in warning and "--auth login" in warning
    assert choose(cli, kind.runtime, KEYS, auth="key").warnings == ()
    assert choose(cli, kind.runtime, KEYS, auth="login").source == "login"
    assert "has no key; set" in refusal(cli, kind.runtime, auth="key")


@each_kind
def test_choosing_reports_an_expired_login_without_touching_it(cli, kind):
    account = kind.log_in(cli, -60)
    before = files_in(cli.home)
    access = choose(cli, kind.runtime)
    assert (access.source, access.origin) == ("login", str(cli.home / kind.file))
    assert access.login.token.expires_at == account.expires_at
    assert access.hosts == ((f"{kind.host}:443",) if kind.direct else ())
    assert (access.route is None) == kind.direct and files_in(cli.home) == before
    assert account.access not in repr(access) and account.refresh not in repr(access)


@pytest.mark.parametrize("name", ["claude-code", "codex", "pi"])
def test_with_nothing_to_use_it_names_each_way(cli, name):
    command = RUNTIMES[name].login.command
    assert all(part in refusal(cli, name) for part in ("_API_KEY", command, "--script demo"))
    assert f"has no login; log in with {command}," in refusal(cli, name, KEYS, auth="login")


@pytest.mark.parametrize(
    "runtime", [r for r in RUNTIMES.values() if not r.login], ids=lambda r: r.name
)
def test_a_runtime_with_no_login_rejects_the_option_by_name(cli, runtime):
    assert "does not support --auth login" in refusal(cli, runtime, KEYS, auth="login")


def test_a_runtime_that_takes_no_key_rejects_that_option_by_name(cli):
    runtime = Runtime(name="bare", executable="bare", adapter=object)
    assert "does not support --auth key" in refusal(cli, runtime, auth="key")


def test_a_limit_that_nothing_would_enforce_is_rejected_by_name(cli):
    CLAUDE.log_in(cli)
    store = RUNTIMES["claude-code"].login
    logins = [replace(store.logins()[0], limits=frozenset({"max_turns"}))]
    runtime = replace(RUNTIMES["claude-code"], login=store._replace(logins=lambda: logins))
    assert choose(cli, runtime, max_turns=3).limits == {"max_turns": 3}
    assert "does not support --max-tokens with this login" in refusal(cli, runtime, max_tokens=3)
    assert "no price is known" in refusal(cli, "claude-code", max_cost=1, model="made-up-1")


def test_the_model_service_chooses_among_pi_s_logins(cli):
    bodies = [json.loads(kind.body(kind.account())) for kind in (PI_CLAUDE, PI_CODEX)]
    cli.write(cli.home / PI_CODEX.file, json.dumps(bodies[0] | bodies[1]))
    assert choose(cli, "pi").signed_in_at.name == "anthropic"
    access = choose(cli, "pi", KEYS, model="openai-codex/gpt-5.5")
    assert (access.source, access.route.service.name) == ("login", "openai-codex")
    assert "no key and no login for openai;" in refusal(cli, "pi", model="openai/gpt-5.5")
    assert "drop --auth key" in refusal(cli, "pi", model="openai-codex/x", auth="key")
    assert "--script does not support" in refusal(cli, "pi", model="openai-codex/x", script="demo")
    assert "did you mean 'openai-codex'" in refusal(cli, "pi", model="openai-codx/x")


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (CODEX, {"auth_mode": "apikey", "OPENAI_API_KEY": KEY}),
        (CODEX, {"OPENAI_API_KEY": KEY, "tokens": {"access_token": "left-over"}}),
        (
            PI_CLAUDE,
            {
                "anthropic": {"type": "api_key", "key": "!pass"},
                "google": {"type": "api_key", "key": KEY},
            },
        ),
        (PI_CLAUDE, {"openrouter": {"type": "oauth", "access": KEY, "refresh": "", "expires": 1}}),
    ],
)
def test_a_key_that_the_cli_has_stored_is_a_key(cli, kind, body):
    cli.write(cli.home / kind.file, json.dumps(body))
    access = choose(cli, kind.runtime, auth="key")
    assert (access.source, access.secrets[0]) == ("key", KEY)
    assert access.route.key == access.route.service.keys[0]
    assert "has no login" in refusal(cli, kind.runtime, auth="login")
    assert choose(cli, kind.runtime, KEYS).warnings == ()


def test_a_login_goes_only_where_its_cli_would_send_it_or_the_flag_says(cli):
    relays = {"OPENAI_BASE_URL": "https://a.test/v1", "ANTHROPIC_BASE_URL": "http://[::1]:81/a"}
    for kind in ALL[1:]:
        kind.log_in(cli)
        access = choose(cli, kind.runtime, relays)
        assert kind.host in (access.route or access.signed_in_at).base_url
    assert choose(cli, "codex", base_url="https://b.test").route.base_url == "https://b.test"
    CLAUDE.log_in(cli)
    access = choose(cli, "claude-code", relays)
    assert (access.route, access.hosts) == (None, ("[::1]:81",))


def test_a_claude_token_in_a_key_s_variable_is_kept_from_the_gateway(cli):
    token = CLAUDE.account().access
    message = refusal(cli, "claude-code", {"ANTHROPIC_AUTH_TOKEN": token})
    assert "move it to CLAUDE_CODE_OAUTH_TOKEN" in message and token not in message


@pytest.mark.parametrize(
    ("kind", "variable"),
    [(CLAUDE, "CLAUDE_CONFIG_DIR"), (CODEX, "CODEX_HOME"), (PI_CODEX, "PI_CODING_AGENT_DIR")],
)
def test_a_variable_may_move_the_login(cli, kind, variable):
    file = cli.home / "wörk dir" / kind.file.rpartition("/")[2]
    cli.write(file, kind.body(kind.account()))
    for folder in (str(file.parent), "~/wörk dir"):
        assert choose(cli, kind.runtime, {variable: folder}).origin == str(file)
    assert "no login" in refusal(cli, kind.runtime, {variable: ""})


@each_kind
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_has_saved_reads_the_same(cli, kind, encoding):
    account = kind.account()
    cli.write(
        cli.home / kind.file, f"{kind.body(account)}\n\n".replace("\n", "\r\n").encode(encoding)
    )
    assert choose(cli, kind.runtime).login.token.access == account.access


@pytest.mark.parametrize("text", ['{"tokens": {"access_token": "s3cret-s3cret"', "[]", "s3cret"])
def test_a_damaged_login_is_named_but_not_shown_and_stops_no_key(cli, text):
    message = refusal(cli, "codex", {"AGENTRUN_CODEX_AUTH": text})
    assert message.startswith("AGENTRUN_CODEX_AUTH is not the JSON") and "s3cret" not in message
    file = cli.write(cli.home / CODEX.file, text)
    assert refusal(cli, "codex").startswith(f"{file} is not the JSON")
    assert choose(cli, "codex", KEYS).warnings == ()


def test_a_login_that_cannot_work_is_rejected_at_once(cli):
    account = CODEX.account(-60)
    account.refresh = ""
    CODEX.save(cli, account)
    assert "has expired; log in again with `codex login`" in refusal(cli, "codex")
    wrapped = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-first\nsecond"}
    assert "a line break" in refusal(cli, "claude-code", wrapped)


FIELDS = st.sampled_from(
    [
        *("claudeAiOauth", "accessToken", "refreshToken", "expiresAt", "scopes"),
        *("tokens", "access_token", "id_token", "auth_mode", "OPENAI_API_KEY"),
        *("anthropic", "openai-codex", "type", "access", "refresh", "expires", "key"),
    ]
)
LEAVES = st.none() | st.integers() | st.floats() | st.text() | st.sampled_from(["oauth", "a.e30.c"])
ENTRIES = st.dictionaries(FIELDS, LEAVES | st.lists(LEAVES, max_size=1), min_size=4)


@given(st.dictionaries(FIELDS, ENTRIES | LEAVES, min_size=4))
def test_any_json_is_a_token_or_none_and_no_refresh_token_is_written(body):
    stores = [runtime.login for runtime in RUNTIMES.values() if runtime.login]
    for login in (login for store in stores for login in store.logins()):
        if (token := login.read(body)) and login.write:
            lent = replace(token, access=login.placeholder(token, "word"), refresh="the-refresh")
            written = login.write(lent)
            assert "the-refresh" not in json.dumps(written)
            assert login.read(written).access == lent.access


def test_the_warning_is_an_event_and_a_dry_run_refreshes_nothing(cli):
    fake_claude(cli, "echo >> started", emit(INIT, result()))
    CLAUDE.log_in(cli, -60)
    before = files_in(cli.home)
    assert "command:" in cli.run(*CLAUDE.run, "--dry-run").expect(0).stdout
    (warning,) = warnings(cli.run(*CLAUDE.run, env=KEYS).expect(0))
    assert warning.startswith("ANTHROPIC_API_KEY is billed")
    assert files_in(cli.home) == before and (cli.cwd / "started").read_text() == "\n"


@pytest.mark.skipif(sys.platform == "darwin", reason="there, the keychain must be asked")
def test_a_run_on_a_key_imports_no_login_code(cli):
    fake_claude(cli)
    imports = {"PYTHONPROFILEIMPORTTIME": "1"}
    assert "login" not in cli.run(*CLAUDE.run, env=KEYS | imports).expect(0).stderr
    CLAUDE.log_in(cli)
    assert "login" not in cli.run(*CLAUDE.run, "--auth", "key", env=KEYS | imports).stderr
    assert "runner.auth.logins" in cli.run(*CLAUDE.run, env=KEYS | imports).stderr


@pytest.mark.sandbox
def test_a_login_that_the_agent_may_read_is_not_called_shielded(cli):
    cli.program("codex", emit({"type": "turn.completed"}))
    CODEX.log_in(cli)
    for flags, shielded in (([], True), (["--allow-read", cli.home / ".codex"], False)):
        assert cli.run(*CODEX.run, *flags).expect(0).events[0]["auth"]["shielded"] is shielded
