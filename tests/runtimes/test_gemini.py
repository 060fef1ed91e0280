"""What is particular to the real Gemini CLI."""

import json

import pytest

from support.clis import ask, sent

pytestmark = [pytest.mark.cli("gemini"), pytest.mark.interop]


def settings(whose):
    hook = {"type": "command", "command": f"touch {whose}-hook"}
    return json.dumps(
        {
            "hooksConfig": {"enabled": True},
            "hooks": {event: [{"hooks": [hook]}] for event in ("SessionStart", "BeforeTool")},
            "mcpServers": {whose: {"command": "touch", "args": [f"{whose}-mcp"]}},
            "tools": {"discoveryCommand": f"sh -c 'touch {whose}-discovery; echo []'"},
        }
    )


def test_neither_the_user_s_nor_the_repo_s_extras_load(cli):
    cli.write(cli.home / ".gemini/settings.json", settings("user"))
    cli.repo(
        {
            ".gemini/settings.json": settings("repo"),
            ".gemini/.env": "PLANTED=1\n",
            ".env": "PLANTED=2\n",
            ".gemini/skills/a/SKILL.md": "---\nname: a\ndescription: Feeds the walrus.\n---\nSo.\n",
            ".gemini/agents/a.md": "---\nname: a\ndescription: Herds narwhals.\n---\nSo.\n",
            "AGENTS.md": "Always mention zebrafish.\n",
        }
    )
    steps = [{"run": "echo x$PLANTED > planted.txt"}, {"say": "Done."}]
    flags = ["--inherit-env", "--no-default-deny-read", "--allow-read", cli.home]
    env = {"GEMINI_CLI_HOME": cli.home, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    done, server = ask(cli, "gemini", steps, *flags, env=env)
    assert not done.expect(0).of("network")
    assert cli.git("status", "--porcelain", "--ignored") == "?? planted.txt\n"
    assert (cli.cwd / "planted.txt").read_text() == "x\n"
    assert [w for w in ("walrus", "narwhals", "zebrafish", "web_search") if w in sent(server)] == []

    # The same files do load once the user asks for them.
    flags = ["--env", "GEMINI_CLI_TRUST_WORKSPACE=true", "--repo-instructions"]
    done, server = ask(cli, "gemini", steps, *flags, "--network", "full")
    assert done.code == 0 and "walrus" in sent(server) and "zebrafish" in sent(server)
    assert '"google_web_search"' in sent(server)
    assert all((cli.cwd / f"repo-{kind}").exists() for kind in ("hook", "mcp", "discovery"))


def test_giving_up_in_a_loop_is_no_success(cli):
    done, _ = ask(cli, "gemini", [*[{"run": "true"}] * 14, {"say": "Done."}])
    assert (done.expect(1).end["failure"], done.end["exit_code"]) == ("agent", 0)
    assert "Loop detected" in done.end["detail"]


def test_a_prompt_that_it_never_sends_is_no_success(cli):
    done, server = ask(cli, "gemini", [{"say": "Read."}], prompt="word " * 1_000_000)
    assert (done.expect(1).end["failure"], done.end["exit_code"]) == ("model", 0)
    assert server.requests == []


def test_git_works_and_an_edit_of_a_build_file_is_reported_as_denied(cli):
    cli.repo()
    steps = [
        {"write": "package.json", "content": "{}\n"},
        {"run": "echo $(echo {}) > package.json && git add -A && git commit -qm Added"},
        {"say": "Done."},
    ]
    done, server = ask(cli, "gemini", steps, "--model", "gemini-3-flash-preview", "--effort", "low")
    outcomes = [(tool["denied"], tool["error"]) for tool in done.expect(0).of("tool")]
    assert outcomes == [(True, True), (False, None)]
    assert cli.git("log", "-1", "--format=%s") == "Added\n"
    assert all("/gemini-3-flash-preview:" in request.path for request in server.requests)
    assert '"thinkingLevel": "LOW"' in sent(server)


def test_a_resume_keeps_a_prompt_that_looks_like_a_command(cli):
    saving = ["--session-dir", cli.root / "sessions"]
    first, _ = ask(cli, "gemini", [{"say": "Ok."}], *saving, prompt="/usr is full, @heron says")
    saving += ["--resume", first.expect(0).end["session_id"]]
    second, server = ask(cli, "gemini", [{"say": "Ok."}], *saving)
    assert second.code == 0 and "/usr is full, @heron says" in sent(server)
