"""A client of each protocol that talks to the gateway's recording, with no server between."""

import json

from agentrun import events
from agentrun._base.usage import Totals
from agentrun.gateway.conversation.tracker import Conversations, Recording
from agentrun.gateway.protocols import DIALECTS
from agentrun.gateway.protocols.base import Reply, ToolCall, ToolSpec
from agentrun.gateway.request_filter import FilteredRequest
from agentrun.gateway.scripted.steps import USAGE
from agentrun.transcript.entries import Header
from agentrun.transcript.recorder import Recorder
from agentrun.transcript.steps import join

HEADER = Header(run_id="0123456789abcdef", runtime="pi", cwd="/project")
PROMPT = "Fix the bug."
MODEL = "claude-sonnet-4-5"


class Run:
    def __init__(self, protocol="messages", *, knows_subagents=False, write=None):
        self.protocol, self.entries = protocol, []
        self.recorder = Recorder(write or self.entries.append, PROMPT)
        self.conversations = Conversations(self.recorder, knows_subagents=knows_subagents)

    def call(self, body, answer, *, tools=True, marked=False, failure=None):
        """Pass a request and the events of its answer. Returns the `model_call` event."""
        kind = {"protocol": self.protocol, "route": "answer"}
        call = FilteredRequest(
            "POST", "/", parsed=body, offers_tools=tools, subagent=marked, **kind
        )
        recording = Recording(self.conversations, call, self.conversations.read_request(call))
        for event in answer:
            recording.read(event)
        status = 529 if failure else 200
        event = events.ModelCall(
            requested_model=MODEL, model=MODEL, status=status, duration_ms=5, failure=failure
        )
        return recording.end(event, Totals())

    def talk(self, *prompts, **options):
        return Talk(self, prompts or [PROMPT], **options)

    @property
    def steps(self):
        return join([HEADER, *self.entries]).steps

    @property
    def text(self):
        return "\n".join(entry.to_json() for entry in self.entries)


class Talk:
    """One conversation, which is sent whole with each call."""

    def __init__(self, run, prompts, marked=False):
        self.run, self.marked, self.messages = run, marked, []
        for prompt in prompts:
            self.add("user", prompt)

    @property
    def body(self):
        key = {"responses": "input", "gemini": "contents"}.get(self.run.protocol, "messages")
        return {key: self.messages}

    def add(self, role, said):
        if self.run.protocol == "gemini":
            role = "model" if role == "assistant" else role
            self.messages.append({"role": role, "parts": [{"text": said}]})
        else:
            self.messages.append({"role": role, "content": said})

    def fail(self):
        return self.run.call(self.body, [], marked=self.marked, failure="network")

    def say(self, said, **options):
        event = self._ask(Reply(id="said", model=MODEL, usage=USAGE, text=said), **options)
        self.add("assistant", said)
        return event

    def use(self, name, input, id="1"):
        """The model calls a tool. Returns the function that gives it the result."""
        call = ToolCall(ToolSpec(name), input)
        self._ask(Reply(id=id, model=MODEL, usage=USAGE, call=call))
        made, answered = self._forms(id, name, input)
        self.messages.append(made)
        return lambda output: self.messages.append(answered(output))

    def bash(self, command, output, id="1"):
        self.use("bash", {"command": command}, id)(output)

    def _ask(self, reply, **options):
        answer = DIALECTS[self.run.protocol].events(reply)
        return self.run.call(self.body, answer, marked=self.marked, **options)

    def _forms(self, id, name, input):
        protocol = self.run.protocol
        id = f"toolu_{id}" if protocol == "messages" else f"call_{id}"
        function = {"name": name, "arguments": json.dumps(input)}
        if protocol == "messages":
            use = {"type": "tool_use", "id": id, "name": name, "input": input}
            result = {"type": "tool_result", "tool_use_id": id}
            return (
                {"role": "assistant", "content": [use]},
                lambda output: {"role": "user", "content": [result | {"content": output}]},
            )
        if protocol == "chat":
            return (
                {"role": "assistant", "tool_calls": [{"id": id, "function": function}]},
                lambda output: {"role": "tool", "tool_call_id": id, "content": output},
            )
        if protocol == "responses":
            return (
                {"type": "function_call", "call_id": id, **function},
                lambda output: {"type": "function_call_output", "call_id": id, "output": output},
            )
        result = {"id": id, "name": name}
        return (
            {"role": "model", "parts": [{"functionCall": result | {"args": input}}]},
            lambda output: {
                "role": "user",
                "parts": [{"functionResponse": result | {"response": {"output": output}}}],
            },
        )


def uses(steps):
    """The command or prompt, and the output, of each tool in these steps."""
    tools = (tool for step in steps for tool in step.tools)
    return [(tool.input.get("command") or tool.input["prompt"], tool.output) for tool in tools]
