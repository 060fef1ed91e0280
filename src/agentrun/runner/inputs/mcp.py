"""Reads and validates `--mcp-config`. Errors name the server and the key, never a value."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from agentrun._base.text import read_json
from agentrun.errors import Rejected, about_option, nearest
from agentrun.plugin import McpServer


class _ServerConfig(BaseModel, extra="forbid", strict=True, hide_input_in_errors=True):
    type: str = ""
    command: str = ""
    args: list[str] = Field([], description="a list of strings")
    env: dict[str, str] = Field({}, description="an object of strings")
    url: str = ""
    headers: dict[str, str] = Field({}, description="an object of strings")


@about_option("mcp_config")
def read_mcp_servers(source: str | Mapping[str, Any]) -> dict[str, McpServer]:
    where = f"--mcp-config {source}" if isinstance(source, str) else "mcp_config"
    config = read_json(source, "--mcp-config") if isinstance(source, str) else dict(source)
    servers = config.get("mcpServers") if isinstance(config, dict) else None
    if not isinstance(servers, dict):
        raise Rejected(f"{where} lists no servers", fix='write {"mcpServers": {"NAME": {...}}}')
    return {name: _server(name, raw, f"{where}, server {name!r}") for name, raw in servers.items()}


def _server(name: object, raw: object, where: str) -> McpServer:
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name, re.ASCII)):
        raise Rejected(f"{where}: a name is letters, digits, - and _", fix="rename it")
    if not isinstance(raw, dict) or ("command" in raw) == ("url" in raw):
        raise Rejected(f"{where} needs either 'command' or 'url'", fix="give exactly one")
    try:
        config = _ServerConfig.model_validate(raw)
    except ValidationError as error:
        key, known = str(error.errors()[0]["loc"][0]), _ServerConfig.model_fields
        if key in known:
            expected = known[key].description or "a string"
            raise Rejected(f"{where}: {key!r} must be {expected}") from None
        raise Rejected(f"{where}: unknown key {key!r}{nearest(key, known)}; remove it") from None
    if not (config.command.strip() or re.match("https?://.", config.url)):
        raise Rejected(f"{where} needs a program as 'command', or an http(s) 'url'")
    if config.type not in (("", "stdio") if config.command else ("", "http", "streamable-http")):
        raise Rejected(f"{where}: 'type' is stdio with a command, or http with a url")
    return McpServer(
        command=config.command or None,
        args=tuple(config.args),
        env=config.env,
        url=config.url or None,
        headers=config.headers,
    )
