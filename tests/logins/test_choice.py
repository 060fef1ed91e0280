"""Which credential a run takes. Choosing needs no CLI, and changes nothing."""

import json
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.plugin import Runtime
from agentrun.request import Request
from agentrun.runner.auth import choose_access
from logins.kinds import ALL, CLAUDE, CODEX, PI_CLAUDE, PI_CODEX, files_in, name_of, warnings
from support.clis import RUNTIMES
from support.fakes import INIT, emit, fake_claude, result
from support.lab import KEY

each_kind = pytest.mark.parametrize("kind", ALL, ids=name_of)
KEYS = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}


def choose(lab, runtime, env=None, **options):
    runtime = RUNTIMES[runtime] if isinstance(runtime, str) else runtime
    return choose_access(runtime, Request(options), lab.env | (env or {}))


def refusal(*args, **options):
    with pytest.raises(Rejected) as raised:
        choose(*args, **options)
    return str(raised.value)


@each_kind
def test_auto_takes_a_key_and_says_that_there_is_a_login(lab, kind):
    assert choose(lab, kind.runtime, KEYS).warnings == ()
    kind.log_in(lab)
    access = choose(lab, kind.runtime, KEYS)
    (warning,) = access.warnings
    assert access.source == "key" and warning.startswith(f"{access.origin} is billed")
    assert str(lab.home / kind.file) in warning and "--auth login" in warning
    assert choose(lab, kind.runtime, KEYS, auth="key").warnings == ()
    assert choose(lab, kind.runtime, KEYS, auth="login").source == "login"
    assert "has no key; set" in refusal(lab, kind.runtime, auth="key")


@each_kind
def test_choosing_tells_of_an_expired_login_without_touching_it(lab, kind):
    account = kind.log_in(lab, -60)
    before = files_in(lab.home)
    access = choose(lab, kind.runtime)
    assert (access.source, access.origin) == ("login", str(lab.home / kind.file))
    assert access.login.token.expires_at == account.expires_at
    assert access.hosts == ((f"{kind.host}:443",) if kind.direct else ())
    assert (access.route is None) == kind.direct and files_in(lab.home) == before
    assert account.access not in repr(access) and account.refresh not in repr(access)


@pytest.mark.parametrize("name", ["claude-code", "codex", "pi"])
def test_with_nothing_to_use_it_names_each_way(lab, name):
    command = RUNTIMES[name].login.command
    assert all(part in refusal(lab, name) for part in ("_API_KEY", command, "--script demo"))
    assert f"has no login; log in with {command}," in refusal(lab, name, KEYS, auth="login")


@pytest.mark.parametrize(
    "runtime", [r for r in RUNTIMES.values() if not r.login], ids=lambda r: r.name
)
def test_a_runtime_with_no_login_rejects_the_option_by_name(lab, runtime):
    assert "cannot honour --auth login" in refusal(lab, runtime, KEYS, auth="login")


def test_a_runtime_that_takes_no_key_rejects_that_option_by_name(lab):
    runtime = Runtime(name="bare", executable="bare", adapter=object)
    assert "cannot honour --auth key" in refusal(lab, runtime, auth="key")


def test_a_limit_that_nothing_would_keep_is_rejected_by_name(lab):
    CLAUDE.log_in(lab)
    store = RUNTIMES["claude-code"].login
    logins = [replace(store.logins()[0], limits=frozenset({"max_turns"}))]
    runtime = replace(RUNTIMES["claude-code"], login=store._replace(logins=lambda: logins))
    assert choose(lab, runtime, max_turns=3).limits == {"max_turns": 3}
    assert "cannot honour --max-tokens with this login" in refusal(lab, runtime, max_tokens=3)
    assert "no price is known" in refusal(lab, "claude-code", max_cost=1, model="made-up-1")


def test_the_model_s_provider_chooses_among_pi_s_logins(lab):
    bodies = [json.loads(kind.body(kind.account())) for kind in (PI_CLAUDE, PI_CODEX)]
    lab.write(lab.home / PI_CODEX.file, json.dumps(bodies[0] | bodies[1]))
    assert choose(lab, "pi").signed_in_at.name == "anthropic"
    access = choose(lab, "pi", KEYS, model="openai-codex/gpt-5.5")
    assert (access.source, access.route.service.name) == ("login", "openai-codex")
    assert "no key and no login for openai;" in refusal(lab, "pi", model="openai/gpt-5.5")
    assert "drop --auth key" in refusal(lab, "pi", model="openai-codex/x", auth="key")
    assert "--script cannot" in refusal(lab, "pi", model="openai-codex/x", script="demo")
    assert "did you mean 'openai-codex'" in refusal(lab, "pi", model="openai-codx/x")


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
def test_a_key_that_the_cli_has_stored_is_a_key(lab, kind, body):
    lab.write(lab.home / kind.file, json.dumps(body))
    access = choose(lab, kind.runtime, auth="key")
    assert (access.source, access.secrets[0]) == ("key", KEY)
    assert access.route.key == access.route.service.keys[0]
    assert "has no login" in refusal(lab, kind.runtime, auth="login")
    assert choose(lab, kind.runtime, KEYS).warnings == ()


def test_a_login_goes_only_where_its_cli_would_send_it_or_the_flag_says(lab):
    relays = {"OPENAI_BASE_URL": "https://a.test/v1", "ANTHROPIC_BASE_URL": "http://[::1]:81/a"}
    for kind in ALL[1:]:
        kind.log_in(lab)
        access = choose(lab, kind.runtime, relays)
        assert kind.host in (access.route or access.signed_in_at).base_url
    assert choose(lab, "codex", base_url="https://b.test").route.base_url == "https://b.test"
    CLAUDE.log_in(lab)
    access = choose(lab, "claude-code", relays)
    assert (access.route, access.hosts) == (None, ("[::1]:81",))


def test_a_claude_token_in_a_key_s_variable_is_kept_from_the_gateway(lab):
    token = CLAUDE.account().access
    message = refusal(lab, "claude-code", {"ANTHROPIC_AUTH_TOKEN": token})
    assert "move it to CLAUDE_CODE_OAUTH_TOKEN" in message and token not in message


@pytest.mark.parametrize(
    ("kind", "variable"),
    [(CLAUDE, "CLAUDE_CONFIG_DIR"), (CODEX, "CODEX_HOME"), (PI_CODEX, "PI_CODING_AGENT_DIR")],
)
def test_a_variable_may_move_the_login(lab, kind, variable):
    file = lab.home / "wörk dir" / kind.file.rpartition("/")[2]
    lab.write(file, kind.body(kind.account()))
    for folder in (str(file.parent), "~/wörk dir"):
        assert choose(lab, kind.runtime, {variable: folder}).origin == str(file)
    assert "no login" in refusal(lab, kind.runtime, {variable: ""})


@each_kind
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_has_saved_reads_the_same(lab, kind, encoding):
    account = kind.account()
    lab.write(
        lab.home / kind.file, f"{kind.body(account)}\n\n".replace("\n", "\r\n").encode(encoding)
    )
    assert choose(lab, kind.runtime).login.token.access == account.access


@pytest.mark.parametrize("text", ['{"tokens": {"access_token": "s3cret-s3cret"', "[]", "s3cret"])
def test_a_damaged_login_is_named_but_not_shown_and_stops_no_key(lab, text):
    message = refusal(lab, "codex", {"AGENTRUN_CODEX_AUTH": text})
    assert message.startswith("AGENTRUN_CODEX_AUTH is not the JSON") and "s3cret" not in message
    file = lab.write(lab.home / CODEX.file, text)
    assert refusal(lab, "codex").startswith(f"{file} is not the JSON")
    assert choose(lab, "codex", KEYS).warnings == ()


def test_a_login_that_cannot_work_is_rejected_at_once(lab):
    account = CODEX.account(-60)
    account.refresh = ""
    CODEX.save(lab, account)
    assert "has expired; log in again with `codex login`" in refusal(lab, "codex")
    wrapped = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-first\nsecond"}
    assert "a line break" in refusal(lab, "claude-code", wrapped)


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


def test_the_warning_is_an_event_and_a_dry_run_refreshes_nothing(lab):
    fake_claude(lab, "echo >> started", emit(INIT, result()))
    CLAUDE.log_in(lab, -60)
    before = files_in(lab.home)
    assert "command:" in lab.run(*CLAUDE.run, "--dry-run").expect(0).stdout
    (warning,) = warnings(lab.run(*CLAUDE.run, env=KEYS).expect(0))
    assert warning.startswith("ANTHROPIC_API_KEY is billed")
    assert files_in(lab.home) == before and (lab.cwd / "started").read_text() == "\n"


@pytest.mark.skipif(sys.platform == "darwin", reason="there, the keychain must be asked")
def test_a_run_on_a_key_imports_no_login_code(lab):
    fake_claude(lab)
    imports = {"PYTHONPROFILEIMPORTTIME": "1"}
    assert "login" not in lab.run(*CLAUDE.run, env=KEYS | imports).expect(0).stderr
    CLAUDE.log_in(lab)
    assert "login" not in lab.run(*CLAUDE.run, "--auth", "key", env=KEYS | imports).stderr
    assert "runner.logins" in lab.run(*CLAUDE.run, env=KEYS | imports).stderr


@pytest.mark.sandbox
def test_a_login_that_the_agent_may_read_is_not_called_shielded(lab):
    lab.program("codex", emit({"type": "turn.completed"}))
    CODEX.log_in(lab)
    for flags, shielded in (([], True), (["--allow-read", lab.home / ".codex"], False)):
        assert lab.run(*CODEX.run, *flags).expect(0).events[0]["auth"]["shielded"] is shielded
