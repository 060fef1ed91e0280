"""A CLI's own set-up is honoured or rejected by name. A vendor's key is always at hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.plugin import SettingsRequest, UserSettings
from agentrun.runner.auth.cli_settings import plain_json
from agentrun.runner.auth.destination import choose_destination
from logins.kinds import CLAUDE, CODEX
from support.clis import RUNTIMES

PROXY = "https://llm.example.com"
VENDORS = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), "vendor-key")
SETTINGS, CONFIG = ".claude/settings.json", ".codex/config.toml"
PROVIDER = f"""\
model = "team-coder"
model_provider = "team"
[model_providers.team]
base_url = "{PROXY}/v1"
"""


def service_or_refusal(user, runtime, env, **options):
    """A cloud's plugin may reject the run, since no account is set up here."""
    try:
        return user.access(runtime, env, **options).service.name
    except Rejected as error:
        return str(error).lower()


@pytest.mark.parametrize("cloud", ["BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS"])
@pytest.mark.parametrize("in_file", [False, True])
def test_a_cloud_s_switch_outranks_a_key_and_a_login(user, cloud, in_file):
    CLAUDE.log_in(user.cli)
    switch = {f"CLAUDE_CODE_USE_{cloud}": "1"}
    user.save(SETTINGS, {"env": switch if in_file else {}})
    for env in (VENDORS, {}):
        env = env | ({} if in_file else switch)
        assert cloud.lower() in service_or_refusal(user, "claude-code", env)
    assert user.route("claude-code", VENDORS | switch, service="anthropic")[2] == "vendor-key"
    assert user.route("claude-code", switch, base_url=PROXY, auth="none")[:2] == (
        "anthropic",
        PROXY,
    )


def test_a_switch_that_is_off_changes_nothing(user):
    assert user.route("claude-code", VENDORS | {"CLAUDE_CODE_USE_BEDROCK": "0"})[0] == "anthropic"


def test_gemini_follows_its_switch_and_its_files(user):
    switch = {"GOOGLE_GENAI_USE_VERTEXAI": "true"}
    assert "vertex" in service_or_refusal(user, "gemini", VENDORS | switch)
    user.save(".gemini/.env", f"\ufeffGOOGLE_GEMINI_BASE_URL='{PROXY}'\r\nGEMINI_API_KEY=saved\r\n")
    assert user.route("gemini")[1:] == (PROXY, "saved")
    access = user.access("gemini", VENDORS | {"GEMINI_CLI_CUSTOM_HEADERS": "A: 1,2, B:3"})
    assert (access.route.secret, access.route.headers) == ("vendor-key", {"a": "1,2", "b": "3"})
    user.save(".gemini/settings.json", {"security": {"auth": {"selectedType": "vertex-ai"}}})
    assert "vertex" in service_or_refusal(user, "gemini", VENDORS)
    user.save(".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}})
    assert "the key is billed" in user.access("gemini").warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_claude_s_proxy_is_used_and_its_key_goes_nowhere_else(user, encoding):
    env = {"ANTHROPIC_BASE_URL": PROXY, "ANTHROPIC_AUTH_TOKEN": "team-key"}
    text = json.dumps({"env": env, "model": "team-coder"}, indent=1).replace("\n", "\r\n")
    user.save(SETTINGS, text.encode(encoding))
    assert user.route("claude-code", VENDORS) == ("anthropic", PROXY, "team-key")
    assert user.access("claude-code").model == "team-coder"
    assert user.route("claude-code", base_url="http://localhost:1")[2] == ""
    assert user.route("claude-code", VENDORS, service="ollama")[2] == ""
    assert user.access("claude-code", script="demo").model is None


def test_claude_s_helper_ranks_below_a_key_and_above_a_login(user):
    CLAUDE.log_in(user.cli)
    user.cli.write("moved/settings.json", '{"apiKeyHelper": "print-key"}')
    env = {"CLAUDE_CONFIG_DIR": str(user.cli.root / "moved")}
    access = user.access("claude-code", env | {"CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "1500"})
    assert access.route.key_command[:3] == ("print-key", "apiKeyHelper", 1.5)
    assert user.access("claude-code", env | VENDORS).origin == "ANTHROPIC_API_KEY"


def test_claude_s_model_variables_and_headers_are_honoured(user):
    env = VENDORS | {
        "ANTHROPIC_MODEL": "claude-opus-4-6",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL": "team-small",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a\r\n\nX-Url: http://b",
    }
    access = user.access("claude-code", env)
    assert access.model == "claude-opus-4-6"
    assert access.env == {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "team-small"}
    assert access.route.headers == {"x-team": "a", "x-url": "http://b"}
    assert user.access("claude-code", env, model="sonnet").model == "sonnet"
    assert "is not a name" in user.refusal("claude-code", env | {"ANTHROPIC_MODEL": "--help"})
    for bad in ("no colon", "a b: c"):
        refusal = user.refusal("claude-code", env | {"ANTHROPIC_CUSTOM_HEADERS": bad})
        assert refusal.startswith("ANTHROPIC_CUSTOM_HEADERS")


def test_a_login_that_bypasses_the_gateway_drops_no_header_silently(user):
    CLAUDE.log_in(user.cli)
    access = user.access("claude-code", {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: a"})
    assert access.env == {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: a"}
    assert "the agent can read ANTHROPIC_CUSTOM_HEADERS" in access.warnings[0]
    assert "does not support --header with this login" in user.refusal("claude-code", header="a: b")


@pytest.mark.parametrize(
    ("runtime", "file", "content", "named"),
    [
        ("claude-code", SETTINGS, '{"env": ', "settings.json is not valid JSON"),
        ("claude-code", SETTINGS, "[]", "is not a JSON object"),
        ("claude-code", SETTINGS, {"env": {"CLAUDE_CODE_CLIENT_CERT": "x"}}, "CLIENT_CERT"),
        ("codex", CONFIG, "model =", "config.toml is not valid TOML"),
        ("codex", CONFIG, 'model_provider = "gone"', "model_provider gone in config.toml"),
        ("codex", CONFIG, PROVIDER + 'wire_api = "chat"', "wire_api 'chat'"),
        ("codex", CONFIG, PROVIDER + 'env_key = "TEAM_KEY"', "set TEAM_KEY"),
        ("codex", CONFIG, PROVIDER.replace("https", "ftp"), "the URL of model_provider team"),
        ("pi", ".pi/agent/settings.json", {"defaultProvider": "radius"}, "defaultProvider"),
        ("pi", ".pi/agent/models.json", {"providers": {"openai": {"baseUrl": PROXY}}}, "baseUrl"),
        ("opencode", ".config/opencode/opencode.json", {"model": "odd/x"}, "service 'odd'"),
    ],
)
def test_a_set_up_that_cannot_be_honoured_is_rejected_by_name(user, runtime, file, content, named):
    user.save(file, content)
    assert named in user.refusal(runtime, VENDORS)
    assert user.route(runtime, VENDORS, base_url=PROXY)[1] == PROXY


def test_codex_s_provider_gets_only_the_credential_that_it_names(user):
    CODEX.log_in(user.cli)
    user.save(CONFIG, PROVIDER)
    assert user.route("codex", VENDORS) == ("team", f"{PROXY}/v1", "")
    assert user.route("codex", VENDORS, service="openai")[1] == "https://api.openai.com/v1"
    user.save(CONFIG, PROVIDER + 'experimental_bearer_token = "saved"')
    assert user.route("codex", VENDORS)[2] == "saved"
    user.save(CONFIG, PROVIDER + "requires_openai_auth = true")
    assert user.route("codex", VENDORS) == ("openai", f"{PROXY}/v1", "vendor-key")
    user.save(CONFIG, PROVIDER + 'auth = {command = "print-key", args = ["a b"]}')
    assert user.access("codex", VENDORS).route.key_command.text == "print-key 'a b'"
    user.save(CONFIG, 'model_provider = "ollama"')
    assert user.route("codex", VENDORS) == ("ollama", "http://127.0.0.1:11434/v1", "")
    user.save(CONFIG, f'openai_base_url = "{PROXY}"')
    assert user.route("codex", VENDORS)[1:] == (PROXY, "vendor-key")


def test_pi_s_providers_default_and_stored_keys_are_used(user):
    team = {"baseUrl": PROXY, "api": "anthropic-messages", "apiKey": "${TEAM}-$$"}
    team |= {"headers": {"X-Team": "$TEAM"}, "models": [{"id": "coder"}]}
    user.save(".pi/agent/models.json", {"providers": {"team": team}})
    user.save(".pi/agent/auth.json", {"groq": {"type": "api_key", "key": "stored"}})
    user.save(".pi/agent/settings.json", {"defaultProvider": "team", "defaultModel": "coder"})
    for options in ({}, {"model": "coder"}, {"model": "team/coder"}):
        access = user.access("pi", VENDORS | {"TEAM": "a"}, **options)
        assert (access.host, access.model, access.route.secret) == (PROXY[8:], "coder", "a-$")
        assert (access.service.protocol, access.route.headers) == ("messages", {"x-team": "a"})
    assert "needs the variable TEAM" in user.refusal("pi", VENDORS)
    assert user.route("pi", VENDORS, model="groq/x")[2] == "stored"
    scripted = user.access("pi", {"TEAM": "a"}, model="team/coder", script="demo")
    assert (scripted.service.protocol, scripted.secrets) == ("messages", ())


def test_opencode_s_providers_default_and_stored_keys_are_used(user):
    user.save(".local/share/opencode/auth.json", {"groq": {"type": "api", "key": "stored"}})
    user.save(".config/opencode/opencode.json", {"model": "team/coder"})
    user.save(
        ".config/opencode/opencode.jsonc",
        """{"provider": { // ours
            "team": {"options": {"baseURL": "https://llm.example.com/v1", "apiKey": "{env:TEAM}"}},
            "anthropic": {"options": {"baseURL": "https://llm.example.com/v1",}}}}""",
    )
    assert user.route("opencode", VENDORS | {"TEAM": "a"}) == ("team", f"{PROXY}/v1", "a")
    assert user.route("opencode", VENDORS, model="anthropic/x")[1:] == (PROXY, "vendor-key")
    assert user.route("opencode", VENDORS, model="groq/x")[2] == "stored"


@pytest.mark.parametrize(
    ("runtime", "options"),
    [
        ("claude-code", {"service": "amazon-bedrock"}),
        ("claude-code", {"service": "bedrock", "base_url": PROXY}),
        ("codex", {}),
        ("pi", {"model": "amazon-bedrock/x"}),
        ("opencode", {"model": "amazon-bedrock/x"}),
    ],
)
def test_the_cloud_account_in_a_cli_s_files_overrides_the_shell_s(user, runtime, options):
    user.save(SETTINGS, {"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_PROFILE": "team"}})
    provider = 'model_provider = "amazon-bedrock"\n[model_providers.amazon-bedrock.aws]\n'
    user.save(CONFIG, provider + 'profile = "team"')
    user.save(".pi/agent/auth.json", {"amazon-bedrock": {"env": {"AWS_PROFILE": "team"}}})
    config = {"provider": {"amazon-bedrock": {"options": {"profile": "team"}}}}
    user.save(".config/opencode/opencode.json", config)
    environ = user.cli.env | {"AWS_PROFILE": "own"}
    found = choose_destination(RUNTIMES[runtime], Options(options), environ)
    assert found.named.connect and found.environ["AWS_PROFILE"] == "team"


def test_zai_is_the_plan_that_each_cli_means(user):
    env = {"ZAI_API_KEY": "plan", "ZHIPU_API_KEY": "by-use"}
    assert user.route("pi", env, model="zai/x")[1:] == (
        "https://api.z.ai/api/coding/paas/v4",
        "plan",
    )
    assert user.route("opencode", env, model="zai/x")[1:] == (
        "https://api.z.ai/api/paas/v4",
        "by-use",
    )


NAMES = """env model model_provider model_providers providers provider options headers models auth
aws baseUrl baseURL base_url api apiKey key command defaultProvider team team/a !a $A //a ,} /*"""
WORDS = st.sampled_from(NAMES.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(JSON)
def test_comments_and_trailing_commas_change_no_value(value):
    text = f'// "\n[{json.dumps(value, indent=1)}, /* ] */\n]'
    assert json.loads(plain_json(text)) == [value]


@given(st.dictionaries(WORDS, JSON), st.sampled_from([None, "team"]))
def test_any_settings_are_read_or_rejected(content, service):
    for runtime in (each for each in RUNTIMES.values() if each.read_settings):
        files = {each.file: content for each in runtime.settings_files}
        try:
            found = runtime.read_settings(SettingsRequest({}, files, service))
        except Rejected:
            continue
        assert isinstance(found, UserSettings)
