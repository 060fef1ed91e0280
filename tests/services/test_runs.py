"""Whole runs: what reaches the server, what the agent can see, and what is stored."""

import json
import re
import sys

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import RUNTIMES
from support.fakes import INIT, emit, fake_claude, result
from support.harness import KEY
from support.programs import ROOT

HEADER = "made-up-header-value"
HELLO = [{"say": "Hello."}]
CALL = """\
import os, urllib.request
key = os.environ.get("ANTHROPIC_AUTH_TOKEN") or os.environ["ANTHROPIC_API_KEY"]
body = b'{"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Go."}]}'
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
urllib.request.urlopen(urllib.request.Request(url, body, {"x-api-key": key})).read()
"""
FLAGS = " ".join(*RUNTIMES["claude-code"].help_needs.values())
HELP = f'[ "$1" = --print ] || {{ echo {FLAGS}; exit; }}'
RUN = ("claude", "--prompt", "Go.")


def calling_claude(cli, *commands):
    """A `claude` that makes one model call."""
    call = f"{sys.executable} -I -S {cli.write(cli.bin / 'call.py', CALL)} || exit 1"
    fake_claude(cli, HELP, call, *commands, emit(INIT, result()))


def stored_text(cli):
    files = (path for path in cli.home.rglob("*") if path.is_file())
    return "".join(path.read_bytes().decode("latin-1") for path in files)


@pytest.mark.sandbox
def test_the_settings_key_and_headers_reach_the_server_and_not_the_agent(cli, user):
    calling_claude(cli, f"env > seen; cat {cli.home}/key {cli.home}/dotfiles/* >> seen")
    user.save("key", KEY)
    with ModelServer(HELLO, key=KEY) as server:
        env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_MODEL": "claude-sonnet-4-6"}
        file = user.save("dotfiles/claude.json", {"env": env, "apiKeyHelper": "cat ~/key"})
        (cli.folder("home/.claude") / "settings.json").symlink_to(file)
        flags = ("--inherit-env", "--allow-read", cli.home, "--allow-read", sys.base_prefix)
        done = cli.run(*RUN, *flags, env={"ANTHROPIC_CUSTOM_HEADERS": f"X-Team: {HEADER}"})
    start = done.expect(0).events[0]
    assert start["auth"] == {
        "source": "key",
        "shielded": True,
        "service": "anthropic",
        "host": server.url.removeprefix("http://"),
        "origin": "apiKeyHelper",
    }
    assert (start["model"], server.requests[0].headers["x-team"]) == ("claude-sonnet-4-6", HEADER)
    seen = (cli.cwd / "seen").read_text()
    assert "ANTHROPIC_BASE_URL=" in seen
    assert not re.search(f"{KEY}|{HEADER}|cat ~/key", seen + done.stdout + done.stderr)


def test_a_dry_run_names_the_server_and_runs_no_command(cli):
    fake_claude(cli)
    flags = ("--base-url", "https://llm.example.com/x", "--key-command", f"touch {cli.root}/ran")
    shown = cli.run(*RUN, *flags, "--dry-run").expect(0).stdout
    assert "model calls: anthropic at llm.example.com, with a key from --key-command\n" in shown
    assert not (cli.root / "ran").exists()


@pytest.mark.parametrize(
    "command", ["./key.sh", "sh -c 'cat {cwd}/later'", "sh $LINK", "sh key.sh"]
)
def test_a_key_command_that_the_agent_could_change_is_rejected(cli, command):
    fake_claude(cli)
    (cli.root / "link").symlink_to(cli.write(cli.cwd / "key.sh", "echo key"))
    flags = ("--key-command", command.format(cwd=cli.cwd), "--base-url", "http://127.0.0.1:9")
    done = cli.run(*RUN, *flags, "--dry-run", env={"LINK": cli.root / "link"})
    assert "names a path that the agent can write" in done.expect(2).stderr


def test_a_key_command_is_not_looked_up_where_the_agent_can_write(cli):
    calling_claude(cli)
    cli.program("print-key", f"echo {KEY}")
    cli.write(cli.cwd / "bin/print-key", "#!/bin/sh\necho planted").chmod(0o755)
    with ModelServer(HELLO, key=KEY) as server:
        flags = ("--key-command", "print-key", "--base-url", server.url)
        cli.run(*RUN, *flags, env={"PATH": f"{cli.cwd}/bin:{cli.env['PATH']}"}).expect(0)


def test_settings_in_the_working_directory_never_choose_the_server(cli):
    fake_claude(cli)
    cli.write(cli.cwd / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://a.test"}}')
    env = {"ANTHROPIC_API_KEY": KEY}
    assert "at api.anthropic.com" in cli.run(*RUN, "--dry-run", env=env).expect(0).stdout
    done = cli.run(*RUN, "--dry-run", env=env | {"CLAUDE_CONFIG_DIR": ".claude"})
    assert "is where an agent works" in done.expect(2).stderr


@pytest.mark.parametrize("command", ["run", "delegate", "batch"])
def test_headers_and_key_commands_work_and_are_stored_nowhere(cli, command):
    calling_claude(cli, "echo new > file")
    cli.repo()
    tasks = cli.write("tasks.toml", f'[[task]]\nid = "a"\nrepo = "{cli.cwd}"\nprompt = "Go."\n')
    work = (
        cli.run("work", "create", "Title").expect(0).stdout.split()[0] if command == "run" else ""
    )
    words = {
        "run": (*RUN, "--work", work),
        "delegate": ("delegate", "--agent", "claude", "--prompt", "Go.", "--check", "true"),
        "batch": (
            "batch",
            tasks,
            "--agent",
            "claude",
            "--check",
            "true",
            "--out",
            cli.home / "out",
        ),
    }[command]
    with ModelServer(HELLO, key=KEY) as server:
        secrets = ("--header", f"X-Team: {HEADER}", "--key-command", f"echo {KEY} # private-word")
        done = cli.run(*words, "--base-url", server.url, *secrets).expect(0)
    assert server.requests[0].headers["x-team"] == HEADER
    assert not re.search(
        f"{KEY}|{HEADER}|private-word", stored_text(cli) + done.stdout + done.stderr
    )


def test_config_shows_neither_a_header_s_value_nor_a_key_command(cli):
    env = {"AGENTRUN_HEADER": f"A: {HEADER},1\nB: {HEADER}", "AGENTRUN_KEY_COMMAND": "private-word"}
    shown = cli.run("config", env=env).expect(0).stdout
    assert re.search(r'header = \["A: \[redacted]", ?"B: \[redacted]"]', shown)
    assert not re.search(f"{HEADER}|private-word", shown + stored_text(cli))


@pytest.mark.parametrize(("flags", "model"), [((), "team-coder"), (("--model", "small"), "small")])
def test_a_real_probe_keeps_a_profile_s_own_service_and_model(cli, user, flags, model):
    marker = "echo U5-REAL-PROBE-MARKER > src/u5-marker.txt"
    fake_claude(cli, HELP, f'echo "$@" > {cli.root}/args', marker, emit(INIT, result()))
    profile = '[profiles.local]\nruntime = "claude"\nservice = "ollama"\nmodel = "team-coder"'
    user.save(".config/agentrun/config.toml", profile + '\nbase_url = "http://127.0.0.1:9"')
    env = {"RUN_REAL_AGENT_EXEC": "1", "AGENT_EXEC_REAL_PROFILE": "local"}
    cli.run("probe", *flags, env=env).expect(0)
    assert f"--model {model} " in (cli.root / "args").read_text()


def install_service(cli, source):
    cli.write("plugins/acme_service.py", source)
    entry = "[agentrun.services]\nacme = acme_service\n"
    cli.write("plugins/acme_service-1.0.dist-info/entry_points.txt", entry)
    cli.env["AGENTRUN_PLUGIN_PATH"] = str(cli.root / "plugins")


def test_the_manual_s_backend_signs_calls_and_keeps_its_secret_outside(cli):
    manual = (ROOT / "docs/plugins.md").read_text()
    source = re.search(r"(?s)```python\n(class AcmeCloud.*?)```", manual)[1]
    imports = "import hmac\nfrom dataclasses import replace\nfrom agentrun.plugin import *\n"
    hook = "@hookimpl\ndef agentrun_service():\n    return (replace(ACME, protocol='messages'),)\n"
    source = source.replace("example/v1", "example")
    install_service(cli, f"{imports}from agentrun.plugin.backend import *\n{source}{hook}")
    calling_claude(cli, "env > seen")
    with ModelServer(HELLO) as server:
        flags = (*RUN, "--service", "acme", "--base-url", server.url)
        assert "set ACME_SECRET" in cli.run(*flags).rejection()
        done = cli.run(*flags, "--env", "ACME_SECRET=short").expect(0)
    assert done.events[0]["auth"]["origin"] == "ACME_SECRET"
    assert len(server.requests[0].headers["acme-signature"]) == 64
    assert "ACME_SECRET" not in (cli.cwd / "seen").read_text()


def test_a_broken_service_plugin_affects_only_the_runs_that_name_it(cli):
    install_service(cli, "print('imported'); raise ValueError('oops')")
    fake_claude(cli)
    done = cli.run(*RUN, env={"ANTHROPIC_API_KEY": KEY}).expect(0)
    assert "imported" not in done.stdout + done.stderr
    assert (
        "is broken (ValueError: oops)" in cli.run(*RUN, "--service", "acme").expect(2).end["detail"]
    )


def real(runtime, model, path, variable, expected):
    marks = pytest.mark.cli(runtime)
    return pytest.param(
        runtime, model, path, variable, expected, marks=marks, id=f"{runtime} {model}"
    )


@pytest.mark.parametrize(
    ("runtime", "model", "path", "variable", "expected"),
    [
        real("pi", "openrouter/anthropic/claude-sonnet-4.6", "/api/v1", "OPENROUTER", "/messages"),
        real("pi", "deepseek/deepseek-flash", "", "DEEPSEEK", "/chat/completions"),
        real("opencode", "deepseek/deepseek-flash", "", "DEEPSEEK", "/chat/completions"),
        real("gemini", "acme/gemini", "", "GEMINI", "/v1beta/models/acme/gemini:"),
    ],
)
def test_a_real_cli_runs_a_model_of_another_service(cli, runtime, model, path, variable, expected):
    with ModelServer(HELLO, key=KEY) as server:
        flags = ("--model", model, "--base-url", server.url + path, "--prompt", "Go.")
        done = cli.run(runtime, *flags, env={f"{variable}_API_KEY": KEY})
    assert done.expect(0).end["result"] == "Hello."
    assert server.requests[-1].path.startswith(path + expected)


@pytest.mark.cli("codex")
def test_real_codex_uses_the_provider_of_its_own_config(cli, user):
    with ModelServer(HELLO, key=KEY) as server:
        provider = {"base_url": f"{server.url}/openai/v1", "env_key": "TEAM_KEY"}
        lines = [f"{name} = {json.dumps(value)}" for name, value in provider.items()]
        lines += ['query_params = {api-version = "1"}', 'env_http_headers = {X-Team = "TEAM"}']
        top = 'model = "gpt-5.5"\nmodel_provider = "team"\n[model_providers.team]\n'
        user.save(".codex/config.toml", top + "\n".join(lines))
        env = {"TEAM_KEY": KEY, "TEAM": HEADER, "OPENAI_API_KEY": "vendor-key"}
        done = cli.run("codex", "--prompt", "Go.", "--inherit-env", env=env).expect(0)
    path, headers, body = server.requests[-1]
    assert (path, body["model"]) == ("/openai/v1/responses?api-version=1", "gpt-5.5")
    assert headers["x-team"] == HEADER and not env.keys() & set(done.events[0]["env"])


@pytest.mark.cli("claude")
def test_real_claude_uses_the_key_helper_of_its_own_settings(cli, user):
    user.save("key", KEY)
    look = {"run": f"(env; cat {cli.home}/key) > seen; true"}
    with ModelServer([look, *HELLO], key=KEY) as server:
        settings = {"env": {"ANTHROPIC_BASE_URL": server.url}, "apiKeyHelper": "cat ~/key"}
        user.save(".claude/settings.json", settings)
        done = cli.run(*RUN).expect(0)
    assert (done.events[0]["auth"]["origin"], done.end["result"]) == ("apiKeyHelper", "Hello.")
    seen = (cli.cwd / "seen").read_text()
    assert "ANTHROPIC_BASE_URL=" in seen and KEY not in seen
