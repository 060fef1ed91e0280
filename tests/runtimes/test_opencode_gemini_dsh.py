"""What the real opencode, Gemini CLI and dsh each get wrong when left to themselves."""

import base64
import json

import pytest

from support.clis import ask, png, sent

pytestmark = pytest.mark.interop
each = pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.cli(n)) for n in ("opencode", "gemini", "dsh")]
)
#: All that one of them would expand, in a prompt or in its config.
LOADED = (
    "me@example.com\n@README @a\\ b\n@@ -1 +1 @@\n!{touch ran} @{README} !{{args}} !{ @{ $& "
    "{{model}} {env:HOME} {file:README} $HOME ${HOME} \\$x \x7f 😀 \\@x!"
)
SUBAGENT_TOOLS = {"opencode": "task", "gemini": "invoke_agent", "dsh": "subagent"}


def holds(server, words):
    return json.dumps(words, ensure_ascii=False)[1:-1] in sent(server)


@each
def test_texts_arrive_as_they_were_written(cli, name):
    cli.repo({"README": "Mentions a pelican.\n", ".gitignore": "*.png\n"})
    script = 'printf "%s\\n" "$WORD" "$1" > told.txt'
    mcp = {"command": "sh", "args": ["-c", script, "sh", LOADED], "env": {"WORD": LOADED}}
    flags = ["--mcp-config", cli.write("mcp.json", json.dumps({"mcpServers": {"words": mcp}}))]
    flags += ["--append-system-prompt", f"Rule: {LOADED}", "--image", cli.write("a.png", png())]
    done, server = ask(cli, name, [{"say": "Read."}], *flags, prompt=f"/help {LOADED}")
    assert not done.expect(0).of("network")
    assert holds(server, f"/help {LOADED}") and holds(server, f"Rule: {LOADED}")
    assert base64.b64encode(png()).decode() in sent(server) and "pelican" not in sent(server)
    assert (cli.cwd / "told.txt").read_text() == f"{LOADED}\n" * 2
    assert cli.git("status", "--porcelain", "--ignored") == "?? told.txt\n"


@each
def test_an_answer_cut_off_by_length_is_no_success(cli, name):
    done, server = ask(cli, name, [{"say": "Half of", "length": True}], "--no-subagents")
    assert (done.expect(1).end["failure"], done.end["result"]) == ("model", "Half of")
    assert f'"name": "{SUBAGENT_TOOLS[name]}"' not in sent(server)


@each
def test_a_subagent_has_events_and_its_silent_tool_is_not_idle(cli, name):
    # The timeout holds from the start, so it must outlast a slow boot.
    inner = [{"run": "sleep 48; touch slept"}, {"say": "Seen."}]
    steps = [{"subagent": "Look around", "steps": inner}, {"say": "Ok."}]
    done, server = ask(cli, name, steps, "--idle-timeout", "45")
    (start,), (end,) = done.expect(0).of("subagent_start"), done.of("subagent_end")
    assert (start["description"], end["status"]) == ("Look around", "finished")
    assert end["duration_ms"] > 47_000 and (cli.cwd / "slept").exists()
    assert f'"name": "{SUBAGENT_TOOLS[name]}"' in sent(server)
    assert done.end["usage"]["output_tokens"] == server.served.output_tokens


@each
def test_with_the_sandbox_off_it_works_and_leaves_the_user_s_home_alone(cli, name):
    script = cli.script({"run": "env > env.txt"}, {"say": "Done."})
    done = cli.run(
        name, "--sandbox", "off", "--no-history", "--script", script, "--prompt", "Go."
    ).expect(0)
    assert (done.events[0]["sandbox"], done.end["result"]) == ("none", "Done.")
    seen = (cli.cwd / "env.txt").read_text().lower()
    assert "path=" in seen and "npm_config" not in seen and "node_options" not in seen
    assert list(cli.home.iterdir()) == [] and not done.of("network")
    cli.expect_nothing_left()
