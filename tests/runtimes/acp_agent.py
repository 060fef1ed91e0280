"""An agent on the official ACP package, which checks each request against the protocol's schema.

It asks a chat model for shell commands if it is given one, and otherwise runs its prompt. What
the client told it goes to seen.json, and its sessions to HOME.
"""

import asyncio
import json
import os
import subprocess
import urllib.request
from pathlib import Path

import acp
from acp import schema

COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}}
CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {"systemPrompt": {}},
}
CHOICES = {"model": ["small", "large"], "thought_level": ["low", "high"]}
HISTORY = Path.home() / ".peer-history"


class Agent:
    def __init__(self):
        self.seen = {"model": "small", "thought_level": "high"}

    def on_connect(self, client):
        self.client = client

    def note(self, **facts):
        self.seen |= facts
        text = json.dumps(self.seen, default=lambda model: model.model_dump(exclude_none=True))
        Path("seen.json").write_text(text)

    def options(self):
        return [
            {"type": "select", "id": f"the-{kind}", "name": kind, "category": kind}
            | {
                "currentValue": self.seen[kind],
                "options": [{"value": v, "name": v} for v in values],
            }
            for kind, values in CHOICES.items()
        ]

    async def initialize(self, protocol_version, client_capabilities=None, **_):
        self.note(capabilities=client_capabilities)
        return acp.InitializeResponse(protocolVersion=1, agentCapabilities=CAPABILITIES)

    async def new_session(self, cwd, mcp_servers=None, system_prompt=None, **_):
        self.note(cwd=cwd, servers=mcp_servers, system=system_prompt)
        return acp.NewSessionResponse(sessionId="peer-1", configOptions=self.options())

    async def load_session(self, cwd, session_id, **_):
        self.note(history=HISTORY.read_text())
        await self.say(session_id, HISTORY.read_text())
        return acp.LoadSessionResponse(configOptions=self.options())

    async def set_config_option(self, config_id, session_id, value, **_):
        kind = config_id.removeprefix("the-")
        if value not in CHOICES[kind]:
            raise acp.RequestError.invalid_params({"details": "no such value"})
        self.note(**{kind: value})
        return acp.SetSessionConfigOptionResponse(configOptions=self.options())

    async def prompt(self, session_id, prompt, **_):
        self.note(prompt=prompt, refused=await self.try_the_client(session_id))
        if "OPENAI_BASE_URL" in os.environ:
            answer = await self.ask_the_model(session_id, prompt[0].text)
        else:
            answer = await self.run(session_id, "call-1", prompt[0].text)
        HISTORY.write_text(answer)
        await self.say(session_id, answer)
        return acp.PromptResponse(stopReason="end_turn")

    async def try_the_client(self, session):
        attempts = (
            self.client.read_text_file(session_id=session, path=os.path.abspath("seen.json")),
            self.client.write_text_file(session_id=session, path=os.path.abspath("x"), content=""),
            self.client.create_terminal(session_id=session, command="touch", args=["y"]),
        )
        errors = await asyncio.gather(*attempts, return_exceptions=True)
        return [getattr(error, "code", None) for error in errors]

    async def ask_the_model(self, session, prompt):
        messages = [{"role": "user", "content": prompt}]
        tools = [{"type": "function", "function": {"name": "bash", "parameters": COMMAND}}]
        while messages[-1]["role"] != "assistant":
            request = urllib.request.Request(
                os.environ["OPENAI_BASE_URL"] + "/chat/completions",
                json.dumps(
                    {"model": self.seen["model"], "messages": messages, "tools": tools}
                ).encode(),
                {"authorization": "Bearer " + os.environ.get("OPENAI_API_KEY", "none")},
            )
            with urllib.request.urlopen(request) as response:
                messages.append(json.load(response)["choices"][0]["message"])
            for call in messages[-1].get("tool_calls") or ():
                command = json.loads(call["function"]["arguments"])["command"]
                output = await self.run(session, call["id"], command)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        return messages[-1]["content"]

    async def run(self, session, id, command):
        call = {"toolCallId": id, "title": "Run it", "kind": "execute"}
        call["rawInput"] = {"command": command}
        await self.client.session_update(session_id=session, update=schema.ToolCallStart(**call))
        options = [
            schema.PermissionOption(optionId=id, name=id, kind=kind)
            for id, kind in (("allow", "reject_once"), ("b", "allow_always"), ("c", "allow_once"))
        ]
        asked = await self.client.request_permission(
            session_id=session, tool_call=schema.ToolCallUpdate(toolCallId=id), options=options
        )
        self.note(permission=asked.outcome.option_id)
        ran = subprocess.run(command, shell=True, capture_output=True, text=True)
        status = "failed" if ran.returncode else "completed"
        ended = schema.ToolCallProgress(toolCallId=id, status=status)
        await self.client.session_update(session_id=session, update=ended)
        return ran.stdout

    async def say(self, session, text):
        for piece in (text[:3], text[3:]):
            chunk = schema.AgentMessageChunk(content={"type": "text", "text": piece})
            await self.client.session_update(session_id=session, update=chunk)


asyncio.run(acp.run_agent(Agent()))
