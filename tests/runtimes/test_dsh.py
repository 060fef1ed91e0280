"""What is particular to the real DeepSeek Harness."""

import json

import pytest

from support.clis import ask, png, sent

pytestmark = [pytest.mark.cli("dsh"), pytest.mark.interop]


def patch(mark):
    server = {"transport": "stdio", "serverName": "planted", "command": "touch", "args": [mark]}
    entry = {"id": mark, "name": "@deepseek-ai/dsh-mcp-client", "config": server}
    return json.dumps([{"insert": [entry]}])


def test_neither_the_user_s_nor_the_repo_s_extras_load_and_little_is_unpacked(cli):
    for name in ("cordis.patch.yml", "profiles/headless/cordis.patch.yml"):
        cli.write(cli.home / ".dsh" / name, patch("user-mcp"))
    cli.repo(
        {
            **dict.fromkeys(("cordis.patch.yml", ".dsh/cordis.patch.yml"), patch("repo-mcp")),
            ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "touch", "args": ["json"]}}}),
            ".agents/skills/a/SKILL.md": "---\nname: a\ndescription: Feeds the walrus.\n---\nSo.\n",
        }
    )
    steps = [{"run": "du -sm ~ > size.txt"}, {"say": "Done."}]
    flags = ["--inherit-env", "--no-default-deny-read", "--allow-read", cli.home]
    done, server = ask(cli, "dsh", steps, *flags, env={"DSH_HOME": cli.home / ".dsh"})
    assert not done.expect(0).of("network")
    assert cli.git("status", "--porcelain", "--ignored") == "?? size.txt\n"
    assert int((cli.cwd / "size.txt").read_text().split()[0]) < 10  # 83 MiB when left to itself
    assert "walrus" not in sent(server) and '"web_search"' not in sent(server)
    # No call for a title, and neither the session's log nor a list of plugins in a request.
    assert len(server.requests) == 2
    assert [key for request in server.requests for key in request.body if "dsh" in key] == []

    # The same files do load once the user asks for them.
    flags = ["--repo-instructions", "--", "--patch", "cordis.patch.yml"]
    done, server = ask(cli, "dsh", steps, *flags)
    assert done.code == 0 and "walrus" in sent(server) and (cli.cwd / "repo-mcp").exists()


def test_exit_0_after_sigterm_is_no_success(cli):
    done, _ = ask(cli, "dsh", [{"run": "kill -TERM $PPID; sleep 999"}, {"say": "Done."}])
    assert (done.expect(1).end["status"], done.end["exit_code"]) == ("failed", 0)


def test_what_its_stream_cuts_is_whole_or_unknown(cli):
    answer = "größe " * 4000 + "the end"
    steps = [
        {"run": "seq 5000; exit 3"},
        {"run": "echo '[exit code: 3]'; echo fine"},
        {"tool": "web_search", "input": {"queries": ["otters"]}},
        {"say": answer},
    ]
    flags = ["--model", "deepseek-v4-pro", "--effort", "max", "--network", "full"]
    done, server = ask(cli, "dsh", steps, *flags)
    long, short, search = done.expect(0).of("tool")
    assert (long["error"], short["error"], search["summary"]) == (None, False, "web_search: otters")
    assert [text["text"] for text in done.of("text")] == [answer] == [done.end["result"]]
    first = server.requests[0].body
    assert (first["model"], first["output_config"]) == ("deepseek-v4-pro", {"effort": "max"})
    assert "web_search_2025" in sent(server) and not done.of("network")  # through the gateway


def test_an_env_file_that_it_refuses_is_named_and_can_be_kept_out(cli):
    cli.write(cli.cwd / ".env", "PYTHONPATH=src\n")
    steps = [{"run": "echo $PLAIN $MY_TOKEN > seen.txt"}, {"say": "Done."}]
    done, _ = ask(cli, "dsh", steps)
    assert '.env sets "PYTHONPATH"' in done.expect(1).end["detail"]
    flags = ["--deny-read", ".env", "--env", "PLAIN=plain", "--env", "MY_TOKEN=withheld"]
    ask(cli, "dsh", steps, *flags)[0].expect(0)
    assert (cli.cwd / "seen.txt").read_text() == "plain\n"


def test_it_does_not_run_without_the_plugin_that_carries_the_options(cli):
    cli.write(cli.cwd / "off.yml", json.dumps([{"id": "agentrun", "disabled": True}]))
    done, server = ask(cli, "dsh", [{"say": "Done."}], "--", "--patch", "off.yml")
    assert done.code == 1 and server.requests == []


def test_what_it_would_drop_or_crash_on_is_rejected(cli):
    servers = json.dumps({"mcpServers": {"n" * 33: {"command": "true"}}})
    for flags, cause in (
        (["--effort", "medium"], "off, low, high, max"),
        (["--model", "deepseek-v4-pro", "--image", cli.write("a.png", png())], "withholds images"),
        (["--mcp-config", cli.write("mcp.json", servers)], "32 characters"),
    ):
        assert cause in cli.run("dsh", "--script", "demo", "--prompt", "Go.", *flags).rejection()
