"""What a CLI hides or drops when nobody watches it: cut answers, denials, MCP servers, timers."""

import json

import pytest

from agentrun import plugin
from agentrun.gateway.protocols import DIALECTS
from support.clis import RUNTIMES, ask, each_cli

DONE = {"say": "Done."}
#: Tools that need a person or a later turn.
ATTENDED = {
    *("ScheduleWakeup", "Monitor", "CronCreate", "AskUserQuestion", "CreateGoal", "create_goal"),
    *("request_user_input", "request_user_input_async", "question", "ask_user"),
}


def warnings(done):
    return [event["message"] for event in done.of("warning")]


@each_cli("mcp_config")
def test_a_failed_mcp_server_is_named_and_no_tool_waits_for_a_later_turn(cli, runtime):
    servers = {"broken": {"command": "sh", "args": ["-c", "exit 3"]}}
    config = cli.write("mcp.json", json.dumps({"mcpServers": servers}))
    done, server = ask(cli, runtime.name, [{"run": "sleep 1"}, DONE], "--mcp-config", config)
    exits = [each for each in warnings(done.expect(0)) if each.startswith("the MCP server")]
    assert [each.partition(";")[0] for each in exits] == ["the MCP server broken exited 3"]
    dialect = DIALECTS[runtime.services[0].protocol]
    offered = {tool.name for request in server.requests for tool in dialect.tools(request.body)}
    assert offered and not offered & ATTENDED


@pytest.mark.cli("claude")
def test_claude_s_denials_continued_answer_and_unreachable_mcp_server(cli):
    servers = {"mute": {"command": "true"}}
    config = cli.write("mcp.json", json.dumps({"mcpServers": servers}))
    steps = [
        {"run": "touch a"},
        {"run": "exit 3"},
        {"tool": "ScheduleWakeup", "input": {"delaySeconds": 60, "reason": "x", "prompt": "x"}},
        {"say": "ab", "length": True, "times": 2},
    ]
    flags = ["--mcp-config", config, "--", "--disallowedTools", "Bash(touch:*)"]
    done, _ = ask(cli, "claude-code", steps, *flags)
    assert done.expect(0).end["result"] == "ababab"
    tools = [(tool["denied"], tool["error"]) for tool in done.of("tool")]
    assert tools[:2] == [(True, True), (False, True)] and tools[2][1] is True
    assert warnings(done) == ["claude has no tools from the MCP server mute (failed)"]


@pytest.mark.cli("opencode")
def test_a_rule_of_opencode_s_is_a_denial(cli):
    rule = "OPENCODE_PERMISSION=" + json.dumps({"bash": {"touch *": "deny"}})
    done, _ = ask(cli, "opencode", [{"run": "touch a"}, {"run": "exit 3"}, DONE], "--env", rule)
    assert [tool["denied"] for tool in done.expect(0).of("tool")] == [True, False]


def said(text, parent=None):
    message = {"id": text, "content": [{"type": "text", "text": text}]}
    return {"type": "assistant", "message": message, "parent_tool_use_id": parent}


def prompted(text, parent=None):
    return said(text, parent) | {"type": "user", "isSynthetic": True}


RESUME = "Output token limit hit. Resume directly"
TOOL = {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1"}]}}
OLD = {"type": "system", "subtype": "init", "claude_code_version": "2.1.193"}


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        ([said("a"), prompted(RESUME), said("b"), prompted(RESUME), said("c")], "abc"),
        ([said("a"), prompted(RESUME), said("b"), TOOL, said("c")], "c"),
        ([said("a"), prompted("Output token limit hit again. Give it all."), said("c")], "c"),
        ([said("a"), said("b", "sub"), prompted(RESUME, "sub"), said("c")], "c"),
        ([said("a"), prompted(RESUME), prompted(RESUME), said("c")], "ac"),
        ([said("a"), said("c")], "c"),
        ([OLD, said("a"), TOOL, said("b"), said("c")], "bc"),
    ],
)
def test_only_the_parts_of_claude_s_last_answer_are_joined(lines, answer):
    adapter = RUNTIMES["claude-code"].adapter()
    lines = [*lines, {"type": "result", "subtype": "success", "result": "c"}]
    assert [record for line in lines for record in adapter.translate(line)][-1] == plugin.Done(
        answer
    )
