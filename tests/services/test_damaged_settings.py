"""A CLI's settings with one wrong value give a route or a clear rejection, which shows no key."""

import json
import re
import tempfile
from pathlib import Path

import pytest
import tomli_w
from hypothesis import assume, given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.runner.auth.select import choose_access
from support.clis import RUNTIMES
from support.strategies import damaged, text_of

KEY, URL = "made-up-4f9Xq27LmZ", "https://llm.example.com/v1"
HEADERS = {"X-Team": KEY}
CLAUDE = {"ANTHROPIC_BASE_URL": URL[:-3], "ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_MODEL": "coder"}
CLAUDE |= {"ANTHROPIC_CUSTOM_HEADERS": f"X-Team: {KEY}", "CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "9"}
CODEX = {"base_url": URL, "experimental_bearer_token": KEY, "wire_api": "responses"}
CODEX |= {"http_headers": HEADERS, "query_params": {"v": "1"}, "env_http_headers": {"A": "B"}}
PI = {"baseUrl": URL, "api": "openai-completions", "apiKey": KEY, "headers": HEADERS}
PI |= {"models": [{"id": "coder", "contextWindow": 9000, "compat": {}}]}
OPENCODE = {"options": {"baseURL": URL, "apiKey": KEY, "headers": HEADERS}, "env": ["TEAM_KEY"]}
OPENCODE |= {"npm": "@ai-sdk/openai", "models": {"coder": {"limit": {"context": 9000}}}}
QWEN = {"id": "coder", "baseUrl": URL, "envKey": "TEAM_KEY"}
QWEN |= {"generationConfig": {"customHeaders": HEADERS}}
COPILOT = {"BASE_URL": URL, "API_KEY": KEY, "TYPE": "azure", "WIRE_API": "responses"}
COPILOT |= {"HEADERS": f"X-Team: {KEY}", "WIRE_MODEL": "coder"}
#: For each runtime, its files. `env` stands for the user's variables.
SETTINGS = {
    "claude-code": {".claude/settings.json": {"env": CLAUDE, "apiKeyHelper": "print-key"}},
    "codex": {
        ".codex/config.toml": {
            "model": "coder",
            "model_provider": "team",
            "model_providers": {"team": CODEX},
        }
    },
    "pi": {
        ".pi/agent/models.json": {"providers": {"team": PI}},
        ".pi/agent/settings.json": {"defaultProvider": "team", "defaultModel": "coder"},
    },
    "opencode": {
        ".config/opencode/opencode.json": {"model": "team/coder", "provider": {"team": OPENCODE}}
    },
    "qwen": {
        ".qwen/settings.json": {
            "env": {"TEAM_KEY": KEY},
            "model": {"name": "coder"},
            "security": {"auth": {"selectedType": "openai"}},
            "modelProviders": {"openai": [QWEN]},
        }
    },
    "gemini": {
        ".gemini/settings.json": {"security": {"auth": {"selectedType": "gemini-api-key"}}},
        "env": {
            "GOOGLE_GEMINI_BASE_URL": URL[:-3],
            "GEMINI_API_KEY": KEY,
            "GEMINI_CLI_CUSTOM_HEADERS": f"X-Team: {KEY}",
        },
    },
    "copilot": {"env": {f"COPILOT_PROVIDER_{name}": value for name, value in COPILOT.items()}},
    "kimi": {"env": {"KIMI_API_KEY": KEY, "KIMI_BASE_URL": URL, "KIMI_MODEL_NAME": "coder"}},
}
HOSTS = text_of(*"[]:@/?#% é\n9", "a.test", f"me:{KEY}@", f"/?key={KEY}")


def wrong(settings):
    """The settings with one wrong value, or with another text in place of the server's name."""
    text = json.dumps(settings)
    other = HOSTS.map(lambda host: text.replace("llm.example.com", json.dumps(host)[1:-1]))
    return damaged(settings) | other.map(json.loads)


def access(name, files):
    with tempfile.TemporaryDirectory() as home:
        environ = {"HOME": home}
        for file, content in files.items():
            try:
                if file == "env":
                    environ |= {key: "".join(value) for key, value in dict(content).items()}
                    continue
                data = (tomli_w.dumps if file.endswith(".toml") else json.dumps)(content).encode()
            except (TypeError, ValueError, AttributeError):
                assume(False)  # the format cannot express it
            Path(home, file).parent.mkdir(parents=True, exist_ok=True)
            Path(home, file).write_bytes(data)
        return choose_access(RUNTIMES[name], Options(), environ)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_sample_names_the_user_s_server(name):
    found = access(name, SETTINGS[name])
    assert (found.host, found.route.secret) == ("llm.example.com", KEY)


@given(st.one_of([st.tuples(st.just(n), wrong(s)) for n, s in SETTINGS.items()]))
def test_one_wrong_value_gives_a_valid_route_or_a_rejection(case):
    name, files = case
    assume(isinstance(files, dict) and files.keys() <= SETTINGS[name].keys())
    try:
        found = access(name, files)
    except Rejected as error:
        assert KEY not in str(error) and "is broken" not in str(error)
        return
    assert KEY not in f"{found.host} {found.warnings}"
    for text in (found.route.secret, *found.route.headers, *found.route.headers.values()):
        assert re.fullmatch("[\t -~]*", text)
    for text in (found.model or "", *found.env.values()):
        assert "\0" not in text
