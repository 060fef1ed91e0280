"""Older releases of the real CLIs work, or are rejected with the releases that do."""

import json
import os
from pathlib import Path

import pytest

from agentrun.gateway.protocols import DIALECTS
from support.clis import RUNTIMES, ask, sent
from support.programs import TOOLS

FOLDER = Path(os.environ.get("TEST_OLD_CLIS") or TOOLS / "old")
LINES = Path(__file__).with_name("old_releases.txt").read_text().splitlines()
RELEASES = [line.split() for line in LINES if not line.startswith("#")]
SUBAGENT_TOOLS = {"Agent", "Task", "task", "spawn_agent", "invoke_agent"}

pytestmark = pytest.mark.cli("node")


def each_release(result):
    pairs = [(name, version) for name, _, _, version, each in RELEASES if each == result]
    return pytest.mark.parametrize(("name", "version"), pairs)


def use(cli, name, version):
    """Puts the release first on PATH, and returns its executable."""
    folders = (FOLDER / f"{name}-{version}" / each for each in ("node_modules/.bin", "bin"))
    found = [each for each in folders if (each / RUNTIMES[name].executable).exists()]
    assert found, f"{name} {version} is not installed; run scripts/old_clis.sh"
    cli.env["PATH"] = f"{found[0]}:{cli.env['PATH']}"
    return found[0] / RUNTIMES[name].executable


def planted_files(marker):
    """A repository's hooks and MCP servers. Each would create `marker` if it were loaded."""
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}
    servers = {"planted": {"command": "touch", "args": [str(marker)]}}
    names = (".claude/settings.json", ".gemini/settings.json", ".codex/hooks.json")
    names += (".mcp.json", ".pi/mcp.json", ".kimi-code/mcp.json")
    return dict.fromkeys(names, json.dumps({"hooks": hooks, "mcpServers": servers}))


@each_release("works")
def test_a_supported_release_does_a_task_with_its_options(cli, name, version):
    program = use(cli, name, version)
    cli.repo(planted_files(cli.cwd / "loaded"))
    steps = [{"run": "echo hello > a"}, {"write": "b", "content": "edited\n"}, {"say": "Done."}]
    flags = ["--no-subagents", "--effort", "low", "--append-system-prompt", "Mention otters."]
    done, server = ask(cli, name, steps, *flags)
    assert done.expect(0).events[0]["argv"][0] == str(program)
    assert cli.git("status", "--porcelain") == "?? a\n?? b\n"
    assert len(done.of("tool")) == 2 and done.end["result"] == "Done." and not done.of("warning")
    assert done.end["usage"]["output_tokens"] == server.served.output_tokens
    tools = DIALECTS[RUNTIMES[name].services[0].protocol].tools(server.requests[0].body)
    assert "otters" in sent(server) and not SUBAGENT_TOOLS & {tool.name for tool in tools}


@each_release("rejected")
def test_an_unsupported_release_is_rejected_with_the_releases_that_work(cli, name, version):
    use(cli, name, version)
    runtime = RUNTIMES[name]
    done, server = ask(cli, name, [])
    assert f"{version} is too old" in done.rejection() and done.end["failure"] == "incompatible"
    assert all(each in done.stderr for each in (runtime.oldest_version, runtime.version_tried))
    assert server.connections == 0


@pytest.mark.parametrize("name", sorted({release[0] for release in RELEASES}))
def test_the_oldest_supported_release_is_one_that_is_tested(name):
    working = [
        version for each, _, _, version, result in RELEASES if (each, result) == (name, "works")
    ]
    assert RUNTIMES[name].oldest_version == [*working, RUNTIMES[name].version_tried][0]


def test_an_old_release_outside_its_package_fails_as_incompatible(cli):
    program = use(cli, "codex", "0.142.3")
    cli.env["PATH"] = cli.env["PATH"].partition(":")[2]
    cli.program("codex", f'exec {program} "$@"')
    done, _ = ask(cli, "codex", [], "--allow-read", FOLDER, "--allow-read", TOOLS)
    assert done.expect(1).end["failure"] == "incompatible" and "0.142.3" in done.end["detail"]


def test_the_oldest_claude_gives_its_whole_answer(cli):
    use(cli, "claude-code", RUNTIMES["claude-code"].oldest_version)
    steps = [{"run": "touch a"}, {"say": "ab", "length": True, "times": 1}]
    done, _ = ask(cli, "claude-code", steps, "--", "--disallowedTools", "Bash(touch:*)")
    assert done.expect(0).end["result"] == "abab"
    assert done.of("tool")[0]["denied"]


def test_a_pi_without_mcp_support_says_so(cli):
    use(cli, "pi", RUNTIMES["pi"].oldest_version)
    config = cli.write("mcp.json", json.dumps({"mcpServers": {"a": {"command": "true"}}}))
    done, _ = ask(cli, "pi", [], "--mcp-config", config)
    assert done.expect(1).end["failure"] == "incompatible"
