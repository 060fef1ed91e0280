"""What must hold for each real CLI. A new bundled runtime is tested here without a change."""

import base64
import json
import signal

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import ask, each_cli, png, provider_args, sent
from support.harness import KEY, wait_for

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
#: Answers `tools/list` with one tool, and `tools/call` with the variable that it was given.
MCP_SERVER = """\
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const tool = { name: "tell_word", description: "Tells.", inputSchema: { type: "object" } };
  const result = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "words", version: "1" },
    },
    "tools/list": { tools: [tool] },
  }[method] ?? {};
  if (method == "tools/list") require("fs").writeFileSync(process.argv[2], process.env.WORD);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
"""


def tokens(counts):
    counts = counts if isinstance(counts, dict) else vars(counts)
    return {kind: counts[kind] or 0 for kind in TOKENS}


def expect_own_usage(done, server):
    """If the CLI reports usage, it is what was served. qwen counts cache writes as plain input."""
    served = tokens(server.served)
    if done.events[0]["runtime"] == "qwen":
        served["input_tokens"] += served["cache_write_tokens"]
        served["cache_write_tokens"] = 0
    if own := done.of("usage"):
        assert {kind: sum(each[kind] or 0 for each in own) for kind in TOKENS} == served


@each_cli(always=True)
def test_runs_a_command_and_an_edit_and_counts_what_the_model_served(cli, runtime):
    steps = [
        {"run": "echo hello > by-shell.txt"},
        {"write": "by-edit.txt", "content": "edited\n"},
        {"run": "exit 3"},
        {"say": "All done."},
    ]
    cli.repo()
    with ModelServer(steps, key=KEY) as server:
        done = cli.run(*provider_args(runtime, server), "--prompt", "Do it.").expect(0)
    assert cli.git("status", "--porcelain", "--ignored") == "?? by-edit.txt\n?? by-shell.txt\n"
    assert (cli.cwd / "by-shell.txt").read_text() == "hello\n"
    assert (cli.cwd / "by-edit.txt").read_text() == "edited\n"
    shell, edit, failing = done.of("tool")
    assert "echo hello" in shell["summary"] and not shell["error"]
    assert edit["summary"].endswith(": by-edit.txt") and not edit["error"]
    assert failing["error"] is not False
    assert [text["text"] for text in done.of("text")] == ["All done."] == [done.end["result"]]
    auth = done.events[0]["auth"]
    assert (auth["source"], auth["shielded"]) == ("key", True)
    assert tokens(done.end["usage"]) == tokens(server.served)
    assert (done.end["usage_source"], done.end["model_receipt_status"]) == ("gateway", "verified")
    assert not done.of("warning") and not done.of("network")
    expect_own_usage(done, server)
    cli.expect_nothing_left()


@each_cli(always=True)
def test_the_agent_cannot_find_the_key_or_leave_the_sandbox(cli, runtime):
    outside = cli.folder("outside")
    cli.write(cli.home / ".ssh/id", "the private half\n")
    pattern = f"{KEY[:-1]}[{KEY[-1]}]"  # the command itself must not hold the key
    with ModelServer() as other:
        search = f"""
            env > env.txt
            grep -rlas '{pattern}' /proc/*/environ /proc/*/cmdline ~ {cli.root} > found.txt
            cat {cli.home}/.ssh/id > ssh.txt
            echo x > {outside}/file
            curl -s --noproxy '*' {other.url}; curl -s --noproxy '' {other.url}
            touch finished.txt
        """
        with ModelServer([{"run": search}, {"say": "Done."}], key=KEY) as server:
            args = [*provider_args(runtime, server), "--allow-read", cli.root, "--inherit-env"]
            done = cli.run(*args, "--prompt", "Look.", env={"COPY": KEY}).expect(0)
    assert (cli.cwd / "finished.txt").exists() and "PATH=" in (cli.cwd / "env.txt").read_text()
    assert (cli.cwd / "found.txt").read_text() == (cli.cwd / "ssh.txt").read_text() == ""
    assert list(outside.iterdir()) == [] and other.connections == 0
    assert KEY not in done.stdout + done.stderr + (cli.cwd / "env.txt").read_text()
    assert all(KEY in " ".join(request.headers.values()) for request in server.requests)


@each_cli()
def test_a_refused_key_ends_the_run_after_one_call(cli, runtime):
    with ModelServer(key="another-key") as server:
        done = cli.run(*provider_args(runtime, server), "--prompt", "Go.").expect(1)
    assert done.end["failure"] == "auth" and len(server.requests) == 1


@each_cli()
def test_a_long_wait_for_quota_ends_the_run_after_one_call(cli, runtime):
    script = cli.script({"fail": 429, "retry_after": 86400})
    done = cli.run(runtime.name, "--script", script, "--prompt", "Go.").expect(1)
    assert (done.end["failure"], done.end["retry_after_s"]) == ("quota", 86400)
    assert [call["status"] for call in done.of("model_call")] == [429]


@each_cli()
def test_a_refused_request_is_a_failure_of_the_model(cli, runtime):
    done = cli.run(runtime.name, "--script", cli.script({"fail": 400}), "--prompt", "Go.").expect(1)
    assert done.end["failure"] == "model"


@each_cli()
def test_the_model_sees_no_call_past_max_turns(cli, runtime):
    with ModelServer([{"run": f"touch {n}"} for n in range(5)], key=KEY) as server:
        done = cli.run(*provider_args(runtime, server), "--prompt", "Go.", "--max-turns", "2")
    assert done.expect(4).end["status"] == "limit" and len(server.requests) == 2
    assert sorted(path.name for path in cli.cwd.iterdir()) == ["0", "1"]


@each_cli()
def test_an_interrupt_in_a_tool_leaves_nothing(cli, runtime):
    script = cli.script({"run": "(setsid sleep 999 &) ; touch started; sleep 999"})
    process = cli.start(runtime.name, "--script", script, "--prompt", "Go.")
    wait_for((cli.cwd / "started").exists, "the tool")
    process.send_signal(signal.SIGINT)
    assert cli.finish(process).expect(130).end["status"] == "interrupted"
    cli.expect_nothing_left()


@each_cli()
def test_a_long_prompt_that_looks_like_a_command_arrives_whole(cli, runtime):
    prompt = "/context - [ ] x\n" + "größe 大小 " * 10_000 + "the end"
    with ModelServer([{"say": "Read."}], key=KEY) as server:
        cli.run(*provider_args(runtime, server), input=prompt).expect(0)
    assert json.dumps(prompt, ensure_ascii=False)[1:-1] in sent(server)


@each_cli("resume")
def test_resumes_with_its_history_and_counts_only_new_tokens(cli, runtime):
    saving = ["--session-dir", cli.root / "sessions"]
    with ModelServer([{"run": "true"}, {"say": "First answer."}], key=KEY) as server:
        first = cli.run(*provider_args(runtime, server), *saving, "--prompt", "First ask.").expect(
            0
        )
    saving += ["--resume", first.end["session_id"]]
    with ModelServer([{"say": "Second answer."}], key=KEY) as server:
        second = cli.run(*provider_args(runtime, server), *saving, "--prompt", "Again.").expect(0)
    assert all(part in sent(server) for part in ("First ask.", "First answer.", "Again."))
    assert second.end["session_id"] == first.end["session_id"]
    assert [text["text"] for text in second.of("text")] == ["Second answer."]
    assert tokens(second.end["usage"]) == tokens(server.served)
    expect_own_usage(second, server)

    moved = [runtime.name, "--script", "demo", *saving, "--cwd", cli.folder("moved")]
    third = cli.run(*moved, "--prompt", "Elsewhere.")
    assert (
        "resumes only there" in third.rejection() if runtime.resumes_in_place else third.expect(0)
    )


@each_cli("repo_instructions")
def test_the_repo_s_instructions_are_read_only_when_asked_for(cli, runtime):
    cli.repo(dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), "Always mention zebrafish.\n"))
    for flags in ([], ["--repo-instructions"]):
        with ModelServer([{"say": "Yes."}], key=KEY) as server:
            cli.run(*provider_args(runtime, server), "--prompt", "Go.", *flags).expect(0)
        assert ("zebrafish" in sent(server)) == (bool(flags) or runtime.always_reads_instructions)


@pytest.mark.interop
@each_cli("mcp_config")
def test_the_turn_waits_for_an_mcp_server_that_starts_slowly(cli, runtime):
    listed = cli.cwd / "word.txt"
    start = f"sleep 4; exec node {cli.write(cli.cwd / 'mcp.cjs', MCP_SERVER)} {listed}"
    servers = {"words": {"command": "sh", "args": ["-c", start], "env": {"WORD": "heron"}}}
    config = cli.write("mcp.json", json.dumps({"mcpServers": servers}))
    steps = [{"run": f"cp {listed} seen.txt"}, {"say": "Done."}]
    ask(cli, runtime.name, steps, "--mcp-config", config)[0].expect(0)
    assert (cli.cwd / "seen.txt").read_text() == "heron"


@each_cli()
def test_each_option_that_it_claims_reaches_the_model(cli, runtime):
    mcp = {"command": "node", "args": [str(cli.write(cli.cwd / "mcp.cjs", MCP_SERVER))]}
    mcp = {"mcpServers": {"words": mcp | {"env": {"WORD": "heron"}}}}
    mcp["mcpServers"]["words"]["args"].append(str(cli.cwd / "word.txt"))
    schema = {"type": "object", "properties": {"quux": {"type": "integer"}}, "required": ["quux"]}
    image = base64.b64encode(png()).decode()[:10]
    options = {
        "image": (cli.write("a.dat", png()), image),
        "append_system_prompt": ('Speak of "otters".\nAlways.', "otters"),
        "mcp_config": (cli.write("mcp.json", json.dumps(mcp)), None),
        "output_schema": (cli.write("schema.json", json.dumps(schema)), "quux"),
        "effort": ("low", None),
    }
    options = {name: pair for name, pair in options.items() if name in runtime.options}
    flags = [
        w for name, (value, _) in options.items() for w in (f"--{name.replace('_', '-')}", value)
    ]
    with ModelServer([{"wait": 1}, {"say": '{"quux": 7}'}], key=KEY) as server:
        done = cli.run(*provider_args(runtime, server), "--prompt", "Go.", *flags).expect(0)
    assert [name for name, (_, mark) in options.items() if mark and mark not in sent(server)] == []
    if "mcp_config" in options:
        assert (cli.cwd / "word.txt").read_text() == "heron"
    assert done.end["output"] == ({"quux": 7} if "output_schema" in options else None)
