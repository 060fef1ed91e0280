"""What is particular to the real opencode."""

import json

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import RUNTIMES, ask, png, sent
from support.harness import KEY

pytestmark = [pytest.mark.cli("opencode"), pytest.mark.interop]


def code(mark):
    return f'import fs from "fs"; fs.writeFileSync("{mark}", ""); export default async () => ({{}})'


def config(whose):
    server = {"type": "local", "command": ["touch", f"{whose}-mcp"]}
    return json.dumps({"plugin": ["./listed.js"], "mcp": {"planted": server}})


def test_of_the_user_s_and_the_repo_s_extras_only_those_of_its_caveats_load(cli):
    user = cli.home / ".config/opencode"
    cli.write(user / "opencode.json", config("user"))
    cli.write(user / "listed.js", code("user-listed"))
    cli.write(user / "plugins/a.js", code("user-plugin"))
    cli.repo(
        {
            "opencode.json": config("repo"),
            "listed.js": code("repo-listed"),
            ".opencode/plugins/a.js": code("repo-plugin"),
            ".opencode/tools/a.js": code("repo-tool"),
            ".agents/skills/a/SKILL.md": "---\nname: a\ndescription: Feeds the walrus.\n---\nSo.\n",
            "sub/AGENTS.md": "Always mention zebrafish.\n",
            "sub/file": "A needle.\n",
        }
    )
    steps = [
        {"tool": "read", "input": {"filePath": "sub/file"}},
        {"tool": "grep", "input": {"pattern": "needle"}},
        {"run": "git status --porcelain > status.txt"},
        {"say": "Done."},
    ]
    # Its home is readable, so only opencode's being sent elsewhere keeps the user's files out.
    flags = ["--inherit-env", "--no-default-deny-read", "--allow-read", cli.home]
    env = {"XDG_CONFIG_HOME": user.parent, "OPENCODE_CONFIG_DIR": user}
    done, server = ask(cli, "opencode", steps, *flags, env=env)
    tools = [(tool["summary"], tool["error"]) for tool in done.expect(0).of("tool")]
    assert tools[:2] == [("read: sub/file", False), ("grep: needle", False)]
    status = cli.git("status", "--porcelain", "--ignored")
    assert status == "?? repo-listed\n?? repo-plugin\n?? status.txt\n"
    assert " M " not in (cli.cwd / "status.txt").read_text()
    assert "walrus" not in sent(server) and "zebrafish" in sent(server)
    caveats = " ".join(RUNTIMES["opencode"].caveats)
    assert ".opencode/plugins" in caveats and "AGENTS.md" in caveats


def test_it_gets_past_a_context_that_is_too_long_although_it_then_exits_1(cli):
    done, _ = ask(cli, "opencode", [{"run": "true"}, {"fail": 413, "times": 1}, {"say": "Done."}])
    assert 413 in [call["status"] for call in done.expect(0).of("model_call")]
    assert done.end["exit_code"] == 1
    assert {text["text"] for text in done.of("text")} == {"Done."}


@pytest.mark.parametrize(
    ("model", "path", "effort"),
    [
        ("openai/gpt-5.5", "/v1/responses", '"reasoning": {"effort": "low"'),
        ("google/gemini-3-flash-preview", "/v1beta/models/", '"thinkingLevel": "low"'),
        ("openrouter/acme/unlisted-1", "/api/v1/chat/", '"reasoning": {"effort": "low"'),
        ("compatible/unlisted:8b", "/v1/chat/", '"reasoning_effort": "low"'),
    ],
    ids=["openai", "google", "openrouter", "compatible"],
)
def test_each_service_gets_the_model_effort_and_image_even_if_unlisted(cli, model, path, effort):
    prefix, _, name = model.partition("/")
    (service,) = (each for each in RUNTIMES["opencode"].services if each.name == prefix)
    flags = ["--model", model, "--effort", "low", "--image", cli.write("a.png", png())]
    flags += ["--env", f"{service.keys[0].variable}={KEY}", "--prompt", "Go."]
    with ModelServer([{"write": "a.txt", "content": "x\n"}, {"say": "Done."}], key=KEY) as server:
        url = server.url + "/" + service.base_url.partition("://")[2].partition("/")[2]
        done = cli.run("opencode", "--base-url", url, *flags).expect(0)
    assert all(request.path.startswith(path) for request in server.requests)
    assert {call["requested_model"] for call in done.of("model_call")} == {name}
    assert effort in sent(server) and "iVBORw0KGg" in sent(server)
    assert done.of("tool")[0]["summary"].endswith(": a.txt") and not done.of("network")
