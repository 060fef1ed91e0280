"""`agentrun acp`: with real CLIs, with an agent on the official package, and with odd streams."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agentrun.plugin import Image, McpServer
from agentrun.testing import Fixture, replay
from agentrun.testing.model_server import ModelServer
from agentrun.testing.playback import invocation
from support.clis import RUNTIMES
from support.fakes import emit
from support.harness import KEY

PEER = Path(__file__).with_name("acp_agent.py")
STEPS = [{"run": "echo hello > made.txt"}, {"say": "All done."}]


def peer(cli, *flags, **options):
    return cli.run("acp", "--allow-read", PEER, *flags, "--", sys.executable, PEER, **options)


def seen(cli):
    return json.loads((cli.cwd / "seen.json").read_text())


# Real agents


@pytest.mark.parametrize(
    ("command", "model", "variable"),
    [
        pytest.param(
            ["gemini", "--acp"],
            "google/gemini-3.8-flash",
            "GEMINI_API_KEY",
            marks=pytest.mark.cli("gemini"),
            id="gemini",
        ),
        pytest.param(
            ["opencode", "acp"],
            "anthropic/claude-haiku-4-5",
            "ANTHROPIC_API_KEY",
            marks=pytest.mark.cli("opencode"),
            id="opencode",
        ),
    ],
)
@pytest.mark.interop
def test_a_real_cli_finishes_a_task_through_the_gateway(cli, command, model, variable):
    prompt = "/help is not meant as a command"
    with ModelServer(STEPS, key=KEY) as server:
        flags = ["--model", model, "--base-url", server.url, "--prompt", prompt]
        done = cli.run("acp", *flags, "--", *command, env={variable: KEY}).expect(0)
    assert (cli.cwd / "made.txt").read_text() == "hello\n"
    assert [tool["summary"].partition(": ")[2] for tool in done.of("tool")] == [STEPS[0]["run"]]
    assert prompt in json.dumps(server.requests[-1].body)
    assert (done.end["result"], done.end["model_receipt_status"]) == ("All done.", "verified")
    assert done.end["usage"]["output_tokens"] == server.served.output_tokens
    assert done.events[0]["auth"].items() >= {"source": "key", "shielded": True}.items()
    cli.expect_nothing_left()


@pytest.mark.sandbox
def test_an_agent_on_the_official_package_gets_every_option_and_no_files_or_terminals(cli):
    servers = {
        "near": {"command": "/bin/server", "args": ["-v"], "env": {"A": "b"}},
        "far": {"url": "https://example.com/mcp", "headers": {"X": "y"}},
    }
    done = peer(
        cli,
        *("--script", cli.script(STEPS[0], {"run": "exit 3"}, {"say": '{"n": 7}'})),
        *("--model", "compatible/large", "--effort", "low", "--prompt", "Go."),
        *("--image", cli.write("a.gif", b"GIF89a"), "--append-system-prompt", "Be brief."),
        *("--mcp-config", cli.write("mcp.json", json.dumps({"mcpServers": servers}))),
        *("--output-schema", cli.write("schema.json", '{"required": ["n"]}')),
    ).expect(0)
    told = seen(cli)
    assert told["capabilities"]["fs"] == {"read_text_file": False, "write_text_file": False}
    assert told["capabilities"]["terminal"] is False and told["refused"] == [-32601] * 3
    assert sorted(path.name for path in cli.cwd.iterdir()) == ["made.txt", "seen.json"]
    assert (told["model"], told["thought_level"], told["permission"]) == ("large", "low", "c")
    assert told["system"] == {"mode": "append", "content": [{"type": "text", "text": "Be brief."}]}
    assert told["prompt"][1] == {"type": "image", "mime_type": "image/gif", "data": "R0lGODlh"}
    near, far = told["servers"]
    assert near["args"][-2:] == ["/bin/server", "-v"]
    assert near["env"] == [{"name": "A", "value": "b"}]
    (header,) = far["headers"]
    assert (far["url"], header["name"]) == (servers["far"]["url"], "X")
    assert header["value"].startswith("agentrun_")
    assert [(tool["summary"], tool["error"]) for tool in done.of("tool")] == [
        ("execute: echo hello > made.txt", None),
        ("execute: exit 3", True),
    ]
    assert (done.end["output"], done.end["model_receipt_status"]) == ({"n": 7}, "verified")
    assert done.events[0]["auth"].items() >= {"source": "script", "shielded": True}.items()


@pytest.mark.sandbox
def test_an_agent_that_needs_no_key_runs_and_resumes_from_its_home(cli):
    saving = ["--session-dir", cli.root / "sessions"]
    first = peer(cli, *saving, "--prompt", "mkdir ~/.cache; touch ~/.cache/big; echo First.")
    assert (
        first.expect(0).events[0]["auth"].items() >= {"source": "none", "shielded": False}.items()
    )
    assert not list(cli.root.glob("sessions/**/big"))
    cli.write(cli.home / ".gitconfig", "[user]\nname = Renamed\n")
    again = ["--resume", first.end["session_id"], "--prompt", "git config user.name"]
    second = peer(cli, *saving, *again).expect(0)
    assert seen(cli)["history"] == "First.\n"
    assert [text["text"] for text in second.of("text")] == ["Renamed\n"]


@pytest.mark.sandbox
def test_an_agent_reaches_a_model_of_its_own_with_its_own_key(cli):
    with ModelServer(STEPS, key=KEY) as server:
        port = server.url.rpartition(":")[2]
        given = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
        flags = ["--env", "OPENAI_BASE_URL", "--env", "OPENAI_API_KEY", "--prompt", "Go."]
        flags += ["--allow-host", f"localhost:{port}", "--allow-host", "api.openai.com"]
        done = peer(cli, *flags, env=given).expect(0)
    assert done.events[0]["auth"].items() >= {"source": "key", "shielded": False}.items()
    assert (done.end["result"], done.of("model_call")) == ("All done.", [])
    assert KEY not in done.stdout + done.stderr


# The way to the model


def answers(*results):
    return [{"jsonrpc": "2.0", "id": n, "result": result} for n, result in enumerate(results, 1)]


def update(kind, /, session="s", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    return {"jsonrpc": "2.0", "method": "session/update", "params": params}


def chunk(text, **fields):
    return update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


HELLO, SESSION, END = {"protocolVersion": 1}, {"sessionId": "s"}, {"stopReason": "end_turn"}


def turn(*during, before=(HELLO, SESSION), result=END):
    *opening, last = answers(*before, result)
    return [*opening, *during, last]


def variables_given(cli, *flags, env=None):
    """The run of an agent that only writes down its environment, and that environment."""
    cli.program("agent", f"env > env.txt\n{emit(*turn(chunk('Hi.')))}")
    done = cli.run("acp", *flags, "--prompt", "Go.", "--", "agent", env=env)
    lines = (cli.cwd / "env.txt").read_text().splitlines() if done.code == 0 else []
    return done, dict(line.split("=", 1) for line in lines)


@pytest.mark.parametrize(
    ("flags", "keys", "sdk", "path"),
    [
        (["--script", "demo"], [], "ANTHROPIC", ""),
        (["--script", "demo", "--model", "openai/auto"], [], "OPENAI", "/v1"),
        ([], ["OPENAI_API_KEY", "GROQ_API_KEY"], "OPENAI", "/v1"),
        ([], ["OPENROUTER_API_KEY"], "OPENAI", "/api/v1"),
        (["--allow-host", "api.anthropic.com"], ["ANTHROPIC_API_KEY"], "ANTHROPIC", ""),
        (["--env", "OPENAI_API_KEY"], ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "OPENAI", "/v1"),
        (
            ["--env", "ANTHROPIC_API_KEY", "--network", "full"],
            ["ANTHROPIC_API_KEY"],
            "ANTHROPIC",
            "",
        ),
        (
            ["--model", "openai/auto", "--env", "GROQ_API_KEY"],
            ["OPENAI_API_KEY", "GROQ_API_KEY"],
            "OPENAI",
            "/v1",
        ),
    ],
)
def test_a_service_s_key_stays_behind_the_gateway(cli, flags, keys, sdk, path):
    done, env = variables_given(cli, *flags, env={key: f"{KEY}-{key}" for key in keys})
    done.expect(0)
    assert KEY not in json.dumps(env)
    assert env[f"{sdk}_API_KEY"] == env["AGENTRUN_GATEWAY_KEY"]
    url = env[f"{sdk}_BASE_URL"]
    assert url == env["AGENTRUN_GATEWAY_URL"]
    assert url.removeprefix("http://127.0.0.1:").lstrip("0123456789") == path


@pytest.mark.parametrize("own", ["OTHER_API_KEY", "CURSOR_AUTH_TOKEN"])
def test_a_key_of_the_agent_s_own_is_passed_and_the_caller_s_others_are_not(cli, own):
    keys = {own: "the-agent-s-own", "ANTHROPIC_API_KEY": KEY}
    done, env = variables_given(cli, "--env", own, "--inherit-env", env=keys)
    assert done.expect(0).events[0]["auth"]["source"] == "key"
    assert env[own] == "the-agent-s-own" and "AGENTRUN_GATEWAY_URL" not in env
    assert KEY not in json.dumps(env)


def test_the_address_of_a_model_that_needs_no_key_is_passed_as_it_is(cli):
    flags = ["--env", "OPENAI_BASE_URL=http://localhost:1/v1"]
    done, env = variables_given(cli, *flags, env={"ANTHROPIC_API_KEY": KEY})
    assert done.expect(0).events[0]["auth"]["source"] == "none"
    assert env["OPENAI_BASE_URL"] == "http://localhost:1/v1" and KEY not in json.dumps(env)


def test_allowing_one_service_s_host_hands_over_only_its_key(cli):
    keys = {"OPENAI_API_KEY": "the-agent-s-own", "ANTHROPIC_API_KEY": KEY}
    flags = ["--env", "OPENAI_API_KEY", "--env", "ANTHROPIC_API_KEY"]
    _, env = variables_given(cli, *flags, "--allow-host", "api.openai.com", env=keys)
    assert env["OPENAI_API_KEY"] == "the-agent-s-own" and KEY not in json.dumps(env)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-turns", "3"], "does not support --max-turns"),
        (["--model", "google/gemini-3.8-flash"], "set GEMINI_API_KEY"),
        (["--no-subagents"], "does not support --no-subagents"),
    ],
)
def test_what_is_unsupported_for_an_agent_with_no_key_is_rejected(cli, flags, cause):
    assert cause in variables_given(cli, *flags)[0].rejection()


def test_a_limit_that_the_agent_bypassed_is_reported(cli):
    done, _ = variables_given(cli, "--script", "demo", "--max-turns", "3")
    assert [each["message"] for each in done.expect(0).of("warning")] == [
        "no model call passed the gateway, so no limit applied"
    ]


def test_a_command_is_needed_and_must_speak_acp(cli):
    assert "add `-- COMMAND`" in cli.run("acp", "--prompt", "Go.").rejection()
    echo = cli.run("acp", "--prompt", "Go.", "--", "cat").expect(1).end
    assert echo["failure"] == "incompatible" and "start it in its ACP mode" in echo["detail"]
    assert cli.run("acp", "--prompt", "Go.", "--", "true").expect(1).end["failure"] == "protocol"


# The protocol


def play(messages, **asked):
    fixture = Fixture(scenario="", origin="constructed", lines=list(map(json.dumps, messages)))
    played = replay("acp", fixture, replace(invocation(RUNTIMES["acp"], fixture), **asked))
    assert played.fault is None
    return played


def methods(played):
    return [message["method"] for message in played.sent if "method" in message]


def of(played, kind, *fields):
    return [tuple(e[field] for field in fields) for e in played.events if e["type"] == kind]


def error(id, code, **more):
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "No.", **more}}


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("end_turn", None),
        ("max_tokens", "model"),
        ("refusal", "model"),
        ("max_turn_requests", "agent"),
        ("cancelled", "agent"),
        ("new_reason", "protocol"),
        (None, "protocol"),
    ],
)
def test_only_end_turn_is_success(reason, kind):
    played = play(turn(chunk("Hi."), result={"stopReason": reason}))
    assert of(played, "end", "failure", "result") == [(kind, "Hi.")]


def test_a_turn_in_which_nothing_happened_is_no_success():
    assert "without a word" in play(turn(chunk(" "))).events[-1]["detail"]


@pytest.mark.parametrize(
    ("id", "code", "kind"),
    [
        (3, -32000, "auth"),
        (3, 401, "auth"),
        (3, 429, "quota"),
        (3, -32603, "agent"),
        (None, -32700, "agent"),
    ],
)
def test_an_error_s_kind_comes_from_its_code(id, code, kind):
    played = play([*answers(HELLO, SESSION), error(id, code, data={"details": "quota, auth"})])
    assert played.done and of(played, "end", "failure") == [(kind,)]
    assert "No.: quota, auth" in played.events[-1]["detail"]


def test_it_signs_in_once_by_key_and_never_in_a_way_that_waits_for_a_person():
    by_hand = [{"id": "oauth"}, {"id": "enter-api-key", "type": "terminal"}]
    played = play([*answers(HELLO | {"authMethods": by_hand}), error(2, -32000)])
    assert methods(played) == ["session/new"] and played.events[-1]["failure"] == "auth"

    hello = HELLO | {"authMethods": [*by_hand, {"id": "x-api-key"}]}
    messages = turn(chunk("Hi."), before=(hello, {}, {}, SESSION))
    messages[1] = error(2, -32000)
    played = play(messages)
    assert played.finished and played.sent[1]["params"] == {"methodId": "x-api-key"}
    again = play([*messages[:3], error(4, -32000)])
    assert methods(again).count("authenticate") == 1 and again.events[-1]["failure"] == "auth"


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"images": (Image("image/png", b""),)}, "--image"),
        ({"mcp_servers": {"far": McpServer(url="https://example.com")}}, "MCP server"),
        ({"append_system_prompt": "Be brief."}, "--append-system-prompt"),
        ({"resume": "s"}, "--resume"),
        ({"model": "large"}, "--model"),
        ({"effort": "low"}, "--effort"),
    ],
)
def test_an_option_that_the_agent_lacks_fails_the_run_before_the_prompt(asked, named):
    played = play(turn(chunk("Hi.")), **asked)
    assert "session/prompt" not in methods(played)
    assert played.events[-1]["failure"] == "incompatible" and named in played.events[-1]["detail"]


def test_another_version_of_the_protocol_is_incompatible():
    played = play(answers({"protocolVersion": 2}))
    assert played.sent == [] and played.events[-1]["failure"] == "incompatible"


def models(current):
    entries = [{"value": "id-1", "name": "Small"}, {"value": "anthropic/large", "name": "L"}]
    option = {"id": "m", "category": "model", "currentValue": current}
    return {"configOptions": [option | {"options": [{"group": "g", "options": entries}]}]}


@pytest.mark.parametrize(
    ("model", "value"), [("small", "id-1"), ("large", "anthropic/large"), ("unlisted", "unlisted")]
)
def test_a_model_is_found_by_value_or_name(model, value):
    played = play(
        turn(chunk("Hi."), before=(HELLO, SESSION | models(""), models(value))), model=model
    )
    assert played.finished
    assert played.sent[1]["params"] == {"sessionId": "s", "configId": "m", "value": value}


@pytest.mark.parametrize("answer", [error(3, -32602), answers({}, {}, models("id-1"))[2]])
def test_a_model_that_is_refused_or_silently_not_taken_fails_with_the_choices(answer):
    played = play([*answers(HELLO, SESSION | models("id-1")), answer], model="huge")
    assert played.events[-1]["failure"] == "model"
    assert played.events[-1]["detail"].endswith("choose one of: id-1, anthropic/large")


def test_chunks_become_whole_messages_of_this_session_only():
    played = play(
        turn(
            *(chunk("One"), chunk(" two."), update("agent_thought_chunk"), chunk("Three.")),
            *(chunk("Not ours.", session="child"), update("plan"), update("new_kind")),
            *(
                chunk("Four", messageId="a"),
                chunk(".", messageId="a"),
                chunk("Five.", messageId="b"),
            ),
        )
    )
    assert of(played, "text", "text") == [("One two.",), ("Three.",), ("Four.",), ("Five.",)]


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": {"sessionId": "s", **params}}


def test_every_request_is_answered_and_a_tool_that_cannot_be_allowed_is_denied():
    call = {"toolCallId": "t", "kind": "execute", "rawInput": {"command": ["rm", "a b"]}}
    no = [{"optionId": "no", "kind": "reject_once"}]
    played = play(
        turn(
            request(3, "cursor/ask_question"),  # the id of our own open request
            request("x", "session/request_permission", toolCall=call, options=no),
            update("tool_call_update", toolCallId="t", status="failed"),
            request(0, "session/request_permission", toolCall={}, options=[]),
        )
    )
    assert [(m["id"], m.get("result") or m["error"]["code"]) for m in played.sent[2:]] == [
        (3, -32601),
        ("x", {"outcome": {"outcome": "selected", "optionId": "no"}}),
        (0, {"outcome": {"outcome": "cancelled"}}),
    ]
    assert of(played, "tool", "summary", "denied") == [("execute: rm 'a b'", True)]


def test_a_tool_is_open_while_it_runs_so_that_the_run_is_not_idle():
    call = {"toolCallId": "t", "title": "make", "kind": "execute", "status": "pending"}
    yes = [{"optionId": "yes", "kind": "allow_once"}]
    messages = [*answers(HELLO, SESSION), update("tool_call", **call)]
    assert of(play(messages), "tool_start") == []
    messages.append(request(0, "session/request_permission", toolCall=call, options=yes))
    assert of(play(messages), "tool_start", "summary") == [("execute: make",)]


@pytest.mark.parametrize(
    ("taken", "given", "total"), [(100, 30, 530), (500, 30, 530), (100, 20, 530), (500, 20, 530)]
)
def test_usage_is_the_same_whether_or_not_it_includes_the_cache_and_thoughts(taken, given, total):
    usage = {"inputTokens": taken, "outputTokens": given, "totalTokens": total}
    usage |= {"cachedReadTokens": 400, "thoughtTokens": 10}
    played = play(turn(chunk("Hi."), result=END | {"usage": usage}))
    assert of(played, "usage", "input_tokens", "output_tokens") == [(100, 30)]
