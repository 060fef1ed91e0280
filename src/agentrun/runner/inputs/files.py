"""Reads and checks what goes to the model beside the options: prompt, images and MCP servers."""

import re
from collections.abc import Mapping
from typing import Any

from agentrun._base.text import MIB, decode, read_bytes, read_json
from agentrun.errors import Rejected, nearest
from agentrun.plugin import Image, McpServer

MAX_PROMPT_BYTES = 8 * MIB
MAX_IMAGE_BYTES = 20 * MIB
_IMAGE_STARTS = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_SERVER_KEYS = ("type", "command", "args", "env", "url", "headers")


def prompt_in_file(path: str) -> str:
    # Twice the limit, for UTF-16. The limit itself holds for the prompt as UTF-8.
    data = read_bytes(path, "--prompt-file", 2 * MAX_PROMPT_BYTES + 2)
    return decode(data, f"--prompt-file {path}")


def checked_prompt(prompt: object) -> str:
    if not isinstance(prompt, str) or not prompt.strip(" \t\r\n\f\v\xa0\u3000\ufeff\u200b"):
        raise Rejected("the prompt is blank; give one with --prompt, --prompt-file or on stdin")
    try:
        size = len(prompt.encode())
    except UnicodeEncodeError:
        raise Rejected("the prompt is not valid UTF-8; convert it") from None
    if size > MAX_PROMPT_BYTES:
        raise Rejected(
            f"the prompt is over {MAX_PROMPT_BYTES // MIB} MiB; put the bulk in a file to read"
        )
    return prompt


def read_image(path: str) -> Image:
    data = read_bytes(path, "--image", MAX_IMAGE_BYTES)
    for start, media_type in _IMAGE_STARTS.items():
        if data.startswith(start):
            return Image(media_type, data)
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return Image("image/webp", data)
    raise Rejected(f"--image {path} is not PNG, JPEG, GIF or WebP; convert it")


def read_mcp_servers(source: str | Mapping[str, Any]) -> dict[str, McpServer]:
    where = f"--mcp-config {source}" if isinstance(source, str) else "mcp_config"
    config = read_json(source, "--mcp-config") if isinstance(source, str) else dict(source)
    servers = config.get("mcpServers") if isinstance(config, dict) else None
    if not isinstance(servers, dict):
        raise Rejected(f'{where} lists no servers; write {{"mcpServers": {{"NAME": {{...}}}}}}')
    return {name: _server(name, server, where) for name, server in servers.items()}


def _server(name: str, server: object, where: str) -> McpServer:
    where = f"{where}, server {name!r}"
    if not name.isascii() or not name.replace("-", "").replace("_", "").isalnum():
        raise Rejected(f"{where}: a name is letters, digits, - and _; rename it")
    if not isinstance(server, dict) or ("command" in server) == ("url" in server):
        raise Rejected(f"{where} needs either 'command' or 'url'; give one")
    for key, value in server.items():
        if key not in _SERVER_KEYS:
            raise Rejected(f"{where}: unknown key {key!r}{nearest(key, _SERVER_KEYS)}; remove it")
        shape, wanted = {
            "args": (list, "a list of strings"),
            "env": (dict, "an object of strings"),
            "headers": (dict, "an object of strings"),
        }.get(key, (str, "a string"))
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, shape) or not all(isinstance(item, str) for item in items):
            raise Rejected(f"{where}: {key!r} must be {wanted}; correct it")
    if not (server.get("command", "").strip() or re.match("https?://.", server.get("url", ""))):
        raise Rejected(f"{where} needs a program as 'command', or an http(s) 'url'; correct it")
    types = ("stdio",) if "command" in server else ("http", "streamable-http")
    if server.get("type") not in (None, *types):
        raise Rejected(f"{where}: 'type' is stdio with a command, or http with a url; correct it")
    return McpServer(
        command=server.get("command"),
        args=tuple(server.get("args", ())),
        env=server.get("env", {}),
        url=server.get("url"),
        headers=server.get("headers", {}),
    )
