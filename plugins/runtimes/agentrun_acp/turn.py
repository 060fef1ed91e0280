"""The requests of one turn, in order. The prompt is sent only after every option is applied."""

import re
from collections.abc import Mapping

from agentrun import __version__
from agentrun.plugin import Failure, Invocation, Json, McpServer, count, objects, text
from agentrun_acp.choices import choose_effort, choose_model
from agentrun_acp.rpc import NEEDS_LOGIN, Ask, Exchange, Refused, Stop

PROTOCOL = 1
_HELLO = {
    "protocolVersion": PROTOCOL,
    "clientInfo": {"name": "agentrun", "version": __version__},
    "clientCapabilities": {
        "fs": {"readTextFile": False, "writeTextFile": False},
        "terminal": False,
    },
}


class PromptTurn:
    def __init__(self, name: str, run: Invocation, mode: str | None) -> None:
        self._name, self._run, self._mode = name, run, mode
        self.session: str | None = None

    def steps(self) -> Exchange:
        run = self._run
        agent = yield Ask("initialize", _HELLO)
        self._check(agent)
        state = yield from self._open(agent)
        self.session = session = run.resume or text(state, "sessionId")
        if not session:
            raise Stop(Failure("protocol", f"{self._name} gave its new session no id"))
        if self._mode:
            yield Ask("session/set_mode", {"sessionId": session, "modeId": self._mode})
        if run.model:
            service = run.endpoint.service.name if run.endpoint else None
            state = yield from choose_model(session, state, run.model, service)
        if run.effort:
            yield from choose_effort(session, state, run.effort)
        return (yield Ask("session/prompt", {"sessionId": session, "prompt": _prompt(run)}))

    def _check(self, agent: Json) -> None:
        run, version = self._run, count(agent, "protocolVersion")
        if version != PROTOCOL:
            detail = f"{self._name} speaks ACP version {version}, and agentrun {PROTOCOL}"
            raise Stop(Failure("incompatible", f"{detail}; use a release that has it"))
        remote = any(server.url for server in run.mcp_servers.values())
        needs = {
            "--image": (run.images, _supports(agent, "promptCapabilities", "image")),
            "an MCP server with a url": (remote, _supports(agent, "mcpCapabilities", "http")),
            "--append-system-prompt": (
                run.append_system_prompt,
                _supports(agent, "sessionCapabilities", "systemPrompt"),
            ),
            "--resume": (run.resume, _resume_method(agent)),
        }
        for option, (wanted, offered) in needs.items():
            if wanted and not offered:
                raise Stop(
                    Failure("incompatible", f"{self._name} does not support {option}; drop it")
                )

    def _open(self, agent: Json) -> Exchange:
        run = self._run
        servers = [_mcp_server(name, server) for name, server in run.mcp_servers.items()]
        params: dict[str, object] = {"cwd": run.cwd, "mcpServers": servers}
        if run.append_system_prompt:
            content = [{"type": "text", "text": run.append_system_prompt}]
            params["systemPrompt"] = {"mode": "append", "content": content}
        ask = Ask("session/new", params)
        if run.resume:
            ask = Ask(_resume_method(agent), params | {"sessionId": run.resume})
        try:
            return (yield ask)
        except Refused as refusal:
            if refusal.code != NEEDS_LOGIN or not (method := _key_method(agent)):
                raise
        yield Ask("authenticate", {"methodId": method})
        return (yield ask)


def _supports(agent: Json, *path: str) -> bool:
    """A capability is announced as true, or as an object that may be empty."""
    found: object = agent
    for key in ("agentCapabilities", *path):
        found = found.get(key) if isinstance(found, dict) else None
    return found is True or isinstance(found, dict)


def _resume_method(agent: Json) -> str:
    if _supports(agent, "sessionCapabilities", "resume"):
        return "session/resume"
    return "session/load" if _supports(agent, "loadSession") else ""


def _key_method(agent: Json) -> str | None:
    """Find a sign-in method that uses an API key. Any other would wait for a person."""
    for method in objects(agent, "authMethods"):
        id = text(method, "id") or ""
        if method.get("type") != "terminal" and re.search("api.?key", id, re.IGNORECASE):
            return id
    return None


def _mcp_server(name: str, server: McpServer) -> Json:
    def pairs(values: Mapping[str, str]) -> list[Json]:
        return [{"name": key, "value": value} for key, value in values.items()]

    if server.url:
        return {"type": "http", "name": name, "url": server.url, "headers": pairs(server.headers)}
    return {"name": name, "command": server.command, "args": server.args, "env": pairs(server.env)}


def _prompt(run: Invocation) -> list[Json]:
    prompt = run.prompt_with_schema
    # Agents run such a prompt as a command. They trim a space before it, but not a word joiner.
    if re.match(r"[\s\ufeff]*[/$]", prompt):
        prompt = f"\N{WORD JOINER}{prompt}"
    images = [{"type": "image", "mimeType": i.media_type, "data": i.base64} for i in run.images]
    return [{"type": "text", "text": prompt}, *images]
