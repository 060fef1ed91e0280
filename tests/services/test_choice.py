"""Which service a run's calls go to, and with which key. Nothing is sent here."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.install import discovery
from agentrun.loading.services import load_service
from agentrun.options.declarations.model import split_header
from agentrun.options.values import Options
from agentrun_services import catalog
from logins.kinds import CLAUDE
from support.clis import RUNTIMES
from support.programs import ROOT, TOOLS

LOCAL = "http://127.0.0.1:9"
VENDORS = {"ANTHROPIC_API_KEY": "anthropic-key", "OPENAI_API_KEY": "openai-key"}


@pytest.mark.parametrize(
    ("runtime", "first", "second"),
    [
        ("claude-code", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"),
        ("codex", "CODEX_API_KEY", "OPENAI_API_KEY"),
        ("pi", "OPENAI_API_KEY", "CODEX_API_KEY"),
    ],
)
def test_keys_are_ranked_as_the_cli_ranks_them(user, runtime, first, second):
    assert user.access(runtime, {first: "one", second: "two"}).origin == first
    assert user.access(runtime, {second: "two"}).origin == second


@pytest.mark.parametrize(
    ("runtime", "options", "url", "model"),
    [
        ("pi", {"model": "deepseek/deepseek-flash"}, "", "deepseek-flash"),
        ("pi", {"service": "deepseek", "model": "deepseek/deepseek-flash"}, "", "deepseek-flash"),
        ("pi", {"service": "deepseek", "model": "team/flash"}, "", "team/flash"),
        ("opencode", {"model": "deepseek/auto"}, "", None),
        ("kimi", {"service": "deepseek"}, "", None),
        ("claude-code", {"service": "deepseek"}, "/anthropic", None),
        ("claude-code", {"model": "deepseek/deepseek-flash"}, "/anthropic", "deepseek-flash"),
        ("dsh", {"service": "deepseek"}, "/anthropic", None),
    ],
)
def test_a_named_service_gets_only_its_own_key(user, runtime, options, url, model):
    env = VENDORS | {"DEEPSEEK_API_KEY": "own", "ANTHROPIC_CUSTOM_HEADERS": "X-Token: other"}
    access = user.access(runtime, env, **options)
    assert (access.route.base_url, access.route.secret) == (f"https://api.deepseek.com{url}", "own")
    assert (access.model, access.route.headers) == (model, {})
    assert "set DEEPSEEK_API_KEY" in user.refusal(runtime, VENDORS, **options)


def test_a_proxy_gets_a_name_with_a_prefix_unchanged(user):
    access = user.access("claude-code", {"ANTHROPIC_BASE_URL": LOCAL}, model="deepseek/fast")
    assert (access.service.name, access.model) == ("anthropic", "deepseek/fast")


def test_a_service_that_cannot_be_used_is_rejected_by_name(user):
    assert "did you mean 'deepseek'" in user.refusal("pi", VENDORS, model="deepsek/x")
    assert "groq speaks chat, but codex speaks responses" in user.refusal("codex", service="groq")
    assert "does not support --service" in user.refusal("cursor", service="groq")
    assert "does not support --header" in user.refusal("cursor", header="a: b")
    assert "does not support --auth none" in user.refusal("cursor", auth="none")
    assert "names no model" in user.refusal("pi", VENDORS, model="openai/")


def test_a_service_that_takes_no_login_does_not_ask_for_one(user):
    refusal = user.refusal("codex", service="openai")
    assert "codex has no key for openai" in refusal and "log in" not in refusal
    assert "use a login with --service openai-codex" in refusal
    assert "log in with" in user.refusal("codex", service="openai-codex")


def test_a_runtime_that_declares_no_protocols_gets_only_its_own_services(user):
    released = replace(RUNTIMES["claude-code"], protocols=(), read_settings=None)
    assert user.route(released, VENDORS, service="anthropic")[2] == "anthropic-key"
    assert "with one of: anthropic" in user.refusal(released, VENDORS, service="deepseek")


@pytest.mark.parametrize("runtime", ["pi", "opencode"])
def test_compatible_with_no_url_never_reaches_a_vendor(user, runtime):
    assert "compatible has no address" in user.refusal(runtime, VENDORS, model="compatible/qwen3")
    env = VENDORS | {"OPENAI_BASE_URL": LOCAL}
    assert user.route(runtime, env, model="compatible/qwen3")[1] == LOCAL


def test_the_only_service_with_a_key_is_chosen(user):
    assert user.route("pi", {"TOGETHER_API_KEY": "own"})[0] == "together"
    assert user.route("pi", VENDORS | {"GROQ_API_KEY": "own"})[0] == "anthropic"
    assert "has no key" in user.refusal("pi", {"HF_TOKEN": "own"}, model="claude-sonnet-4-6")
    both = {"GROQ_API_KEY": "one", "XAI_API_KEY": "two"}
    assert "groq (GROQ_API_KEY), xai (XAI_API_KEY)" in user.refusal("pi", both)


@pytest.mark.parametrize("runtime", [name for name, each in RUNTIMES.items() if each.services])
def test_a_base_url_needs_no_key(user, runtime):
    access = user.access(runtime, base_url=LOCAL)
    assert (access.source, access.host, access.route.secret) == ("none", "127.0.0.1:9", "")
    assert "has no key" in user.refusal(runtime, base_url=LOCAL, auth="key")


def test_auth_none_uses_neither_a_key_nor_a_login(user):
    CLAUDE.log_in(user.cli)
    access = user.access("claude-code", VENDORS, base_url=LOCAL, auth="none")
    assert (access.source, access.route.secret, access.warnings) == ("none", "", ())
    assert "cannot be used together" in user.refusal("codex", auth="none", key_command="true")


def test_a_local_service_and_a_plain_model_name_need_no_key(user):
    ollama = user.route("pi", VENDORS, model="ollama/qwen3")
    assert ollama == ("ollama", "http://127.0.0.1:11434/v1", "")
    assert user.route("pi", base_url=LOCAL, model="qwen3") == ("compatible", LOCAL, "")


def test_the_vendor_s_own_url_in_a_variable_still_needs_a_key(user):
    assert "has no key" in user.refusal("codex", {"OPENAI_BASE_URL": "https://api.openai.com/v1"})


def test_a_command_s_key_goes_to_no_service_by_chance(user):
    assert "--model SERVICE/MODEL" in user.refusal("pi", VENDORS, key_command="true")
    assert user.route("pi", VENDORS, key_command="true", model="groq/x")[::2] == ("groq", "")


def test_headers_merge_and_only_credentials_among_them_are_redacted(user):
    env = VENDORS | {"OPENAI_ORGANIZATION": "org-1", "OPENAI_PROJECT": "proj-1"}
    headers = ["OpenAI-Project: proj-2", "Proxy-Token: Bearer made-up-token"]
    access = user.access("codex", env, header=headers)
    assert access.route.headers == {
        "openai-organization": "org-1",
        "openai-project": "proj-2",
        "proxy-token": "Bearer made-up-token",
    }
    assert access.secrets == ("openai-key", "made-up-token")
    assert "made-up-token" not in repr(access)


@pytest.mark.parametrize(
    "header",
    ["hidden", ": hidden", "a b: hidden", "a: hidden\r\nb: c", "a: hiddené", "Host: hidden"],
)
def test_a_bad_header_is_rejected_and_not_shown(header):
    with pytest.raises(Rejected, match="--header takes") as raised:
        Options.parse({"header": header}, "run")
    assert "hidden" not in str(raised.value)


@given(st.text(st.sampled_from("aZ-: \t\r\n\0é"), max_size=12))
def test_a_header_that_is_accepted_is_one_valid_line(line):
    try:
        name, value = split_header(line)
    except ValueError:
        return
    assert re.fullmatch("[a-z-]+", name) and re.fullmatch("([!-~]([\t -~]*[!-~])?)?", value)


def test_each_service_of_the_catalog_is_installed_and_documented():
    entries = discovery.entries(discovery.SERVICES)
    assert [each.name for each in entries if each.target == catalog.__name__] == catalog.NAMES
    page = (ROOT / "docs/guides/services.md").read_text()
    for name in catalog.NAMES:
        assert {api.name for api in load_service(name)} == {name}
        assert f"`{name}`" in page or f" {name}/" in page


@pytest.mark.cli("pi")
def test_the_catalog_has_the_addresses_that_pi_has():
    protocols = {
        "openai-completions": "chat",
        "openai-responses": "responses",
        "anthropic-messages": "messages",
    }
    folder = TOOLS / "clis/node_modules/@earendil-works/pi-ai/dist/providers/data"
    compared = set()
    for file in (file for file in folder.iterdir() if file.stem in catalog.NAMES):
        ours = {api.protocol: api.base_url for api in load_service(file.stem)}
        models = []
        json.loads(file.read_text(), object_hook=models.append)
        for model in (each for each in models if each.get("api") in protocols):
            assert ours[protocols[model["api"]]] == model["baseUrl"], file.stem
            compared.add(file.stem)
    assert len(compared) > 20
