"""The scripted model finds its step from the conversation, and its tools from the request."""

import json

import pytest

from agentrun._base.usage import Counts
from agentrun.gateway.protocols.base import ConversationItem, ToolCall, ToolSpec
from agentrun.gateway.scripted.position import Player
from agentrun.gateway.scripted.script import parse_script
from agentrun.gateway.scripted.steps import Fail, Say, Wait
from gateway.harness import call_for, wait_until


def tool(name, *required, description="", **optional):
    properties = {key: {"type": "string"} for key in required} | optional
    return ToolSpec(name, {"properties": properties, "required": list(required)}, description)


BASH = tool("Bash", "command")


class FakeAgent:
    """Follows the model's answers. Each call uses a new player, to show that it keeps no state."""

    def __init__(self, steps, *tools, prompt="Go."):
        self.steps, self.tools = steps, tools or (BASH,)
        self.history = [ConversationItem("prompt", prompt)]

    def peek(self):
        return Player(parse_script(self.steps)).move(self.history, self.tools)

    def step(self, result="ok", error=False):
        move = self.peek()
        if isinstance(call := move.answer, ToolCall):
            self.history.append(ConversationItem("call", call.tool.name, move.id))
            self.history.append(ConversationItem("result", result, error=error))
            return call.tool.name, call.input
        self.history += [
            ConversationItem("said", move.answer.say),
            ConversationItem("prompt", "Again."),
        ]
        return move.answer.say


def ran(command):
    return "Bash", {"command": command}


def test_each_resume_plays_the_next_turn_and_then_the_first_again():
    agent = FakeAgent([{"run": "a"}, {"run": "b"}, {"say": "One."}, {"run": "c"}])
    played = [agent.step() for _ in range(6)]
    assert played == [ran("a"), ran("b"), "One.", ran("c"), "Done.", ran("a")]
    assert len({entry.id for entry in agent.history if entry.kind == "call"}) == 4


def test_a_call_id_is_stable_because_recorded_fixtures_contain_it():
    steps = [{"run": "echo hello"}, {"run": "exit 3"}, {"say": "Done."}]
    assert FakeAgent(steps).peek().id == "scr21e09111xn0"


def test_a_resume_with_another_script_starts_at_its_first_step():
    agent = FakeAgent([{"run": "a"}, {"run": "b"}])
    agent.step()
    agent.steps = [{"run": "c"}]
    assert [agent.step(), agent.step()] == [ran("c"), "Done."]


def test_a_wait_or_failure_stands_before_its_own_step_only():
    agent = FakeAgent([{"wait": 1}, {"run": "a"}, {"fail": 500}, {"say": "Hi."}])
    assert agent.peek().before == (Wait(wait=1),)
    agent.step()
    assert agent.peek().before == (Fail(fail=500),)


def test_going_on_after_a_broken_answer_is_the_same_turn():
    agent = FakeAgent(
        [{"run": "a"}, {"say": "Hello.", "cut": True, "times": 1}, {"say": "Second."}]
    )
    agent.step()
    agent.history += [ConversationItem("said", "Hel"), ConversationItem("prompt", "Go on.")]
    assert [agent.step(), agent.step()] == ["Hello.", "Second."]


@pytest.mark.parametrize(
    ("offered", "arguments"),
    [
        (tool("bash", "command", "description"), {"description": "Run a scripted command"}),
        (tool("run_shell_command", "command"), {}),
        (tool("Shell", "command"), {}),
        (tool("shell", command={"type": "array"}), {"command": ["bash", "-c", "ls"]}),
    ],
)
def test_a_command_goes_to_the_clis_own_shell(offered, arguments):
    agent = FakeAgent([{"run": "ls"}], tool("other"), offered)
    assert agent.step() == (offered.name, {"command": "ls", **arguments})


def test_a_command_that_outlasts_its_call_is_polled_to_its_end():
    agent = FakeAgent([{"run": "ls"}], tool("exec_command", "cmd"), tool("write_stdin"))
    running = "Process running with session ID 7\nOutput:\n"
    assert agent.step(running) == ("exec_command", {"cmd": "ls"})
    assert agent.step(f"Process exited\nOutput:\n{running}")[1]["session_id"] == 7
    assert agent.step() == "Done."


def test_a_file_that_must_be_read_first_is_read_and_written_again():
    tools = tool("Write", "file_path", "content"), tool("Read", "file_path")
    agent = FakeAgent([{"write": "a", "content": "x"}], *tools)
    write = ("Write", {"file_path": "a", "content": "x"})
    assert agent.step("File has not been read yet.", error=True) == write
    assert [agent.step() for _ in range(3)] == [("Read", {"file_path": "a"}), write, "Done."]


def test_a_file_becomes_a_patch_where_there_is_no_tool_to_write():
    agent = FakeAgent(
        [{"write": "a", "content": "x\n\ny\n"}], ToolSpec("apply_patch", freeform=True)
    )
    assert agent.step()[1] == "*** Begin Patch\n*** Add File: a\n+x\n+\n+y\n*** End Patch\n"


def test_a_subagent_plays_its_own_steps():
    inner = {"subagent": "Deeper.", "steps": [{"say": "Deepest."}]}
    steps = [{"run": "a"}, {"subagent": "Look.", "steps": [{"run": "b"}, inner]}, {"say": "End."}]
    tools = BASH, tool("Agent", "prompt", "description")
    main = FakeAgent(steps, *tools)
    main.step()
    child = FakeAgent(steps, *tools, prompt=main.step()[1]["prompt"])
    assert child.step() == ran("b")
    grandchild = FakeAgent(steps, *tools, prompt=child.step()[1]["prompt"])
    assert [grandchild.step(), child.step(), main.step()] == ["Deepest.", "Done.", "End."]


def test_a_json_answer_goes_through_the_clis_tool_for_it():
    agent = FakeAgent([{"say": '{"ok": true}'}], BASH, tool("StructuredOutput"))
    assert agent.step() == ("StructuredOutput", {"ok": True})
    assert agent.peek().answer == Say(say='{"ok": true}')


def test_a_step_that_the_cli_has_no_tool_for_is_an_error(start):
    gateway = start([{"subagent": "Look."}])
    assert gateway.ask().status == 400
    assert "needs a subagent tool" in gateway.close().failure.detail


def test_a_side_call_uses_up_nothing(start, protocol):
    gateway = start(
        [{"fail": 400, "times": 1}, {"wait": 0}, {"run": "ls"}, {"say": "Hi"}], protocol
    )
    assert b'"Hi"' in gateway.ask(tools=False, stream=False).body
    assert gateway.ask().status == 400
    first, retry = gateway.ask(), gateway.ask()
    assert b'"bash"' in first.body and retry.body == first.body


def test_a_step_names_its_model_and_usage(start, protocol):
    step = {"say": "Hi.", "model": "gpt-5", "usage": {"input_tokens": 5, "cache_write_tokens": 0}}
    gateway = start({"model": "unused", "steps": [step]}, protocol)
    gateway.ask(model="claude-sonnet-4-5")
    report = gateway.close()
    assert (report.receipt, report.usage.by_model["gpt-5"].tokens) == ("mismatch", 435)


def test_a_script_needs_no_credential(start):
    assert start([], credential=None).ask().status == 200


def test_a_wait_keeps_the_call_in_flight(start):
    gateway = start([{"wait": 3600}])
    gateway.begin()
    wait_until(lambda: gateway.gateway.in_flight == 1)
    gateway.close()
    assert [call.status for call in gateway.calls] == [499]


@pytest.mark.parametrize(
    ("protocol", "path", "key"),
    [
        ("messages", "/v1/messages/count_tokens", "input_tokens"),
        ("gemini", "/v1beta/models/m:countTokens", "totalTokens"),
    ],
)
def test_tokens_are_counted(start, protocol, path, key):
    assert json.loads(start([], protocol).ask(path).body)[key] > 0


def test_the_model_server_wants_its_key_and_records_each_request(start, model):
    provider = model()
    gateway = start(provider, base_url=f"{provider.url}/any/prefix")
    provider_itself = start(provider)
    provider_itself.port = int(provider.url.rpartition(":")[2])

    assert [provider_itself.ask().status, provider_itself.ask("/x").status] == [401, 404]
    assert provider.served == Counts()
    assert gateway.ask().status == 200

    path, _, body = provider.requests[2]
    assert (path, body) == ("/any/prefix/v1/messages", call_for("messages")[1])
    assert provider.served.tokens == 600


def test_a_subagent_that_must_end_with_a_call_does():
    finish = tool("complete_task", result={"type": "object"})
    agent = FakeAgent([{"say": "Found."}], BASH, finish)
    assert agent.step() == ("complete_task", {"result": {"response": "Found."}})


def test_a_subagent_in_the_background_is_awaited():
    agent = FakeAgent([{"subagent": "Look."}, {"run": "a"}], BASH, tool("subagent", "prompt"))
    agent.step("started subagent 4069f19d")
    assert agent.step() == "Waiting for the subagent."
    agent.history.append(ConversationItem("prompt", "Background subagent 4069f19d finished."))
    assert [agent.step(), agent.step()] == [ran("a"), "Done."]


def test_tools_that_are_held_back_are_searched_for_once(start):
    gateway, (_, body) = start([{"subagent": "Look."}], "responses"), call_for("responses")
    body["tools"].append({"type": "tool_search", "execution": "client"})
    assert b"tool_search_call" in gateway.ask(body=body).body
    body["input"].append({"type": "tool_search_output", "tools": []})
    assert gateway.ask(body=body).status == 400


def test_a_side_call_that_wants_json_gets_it(start):
    _, body = call_for("gemini", tools=False)
    fields = {"score": {"type": "INTEGER"}, "next": {"type": "string", "enum": ["user", "model"]}}
    body["generationConfig"] = {"responseJsonSchema": {"type": "OBJECT", "properties": fields}}
    answer = json.loads(start([], "gemini").ask(body=body, stream=False).body)
    [part] = answer["candidates"][0]["content"]["parts"]
    assert json.loads(part["text"]) == {"score": 1, "next": "user"}
