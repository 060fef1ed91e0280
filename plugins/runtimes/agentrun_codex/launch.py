"""The command line and private config that make `codex exec` run one turn unattended."""

import json
from collections.abc import Mapping
from typing import Any

import tomli_w

from agentrun.plugin import Invocation, Launch, McpServer

_ARGS = (
    *("exec", "--json", "--strict-config", "--skip-git-repo-check", "--ignore-rules"),
    "--dangerously-bypass-approvals-and-sandbox",
)
_KEY = "AGENTRUN_GATEWAY_KEY"
#: How long the turn waits for MCP servers. By default it begins without the tools of one that
#: takes a few seconds. Marking a server `required` would fail the run if that one is broken.
_MCP_WAIT = {"mcp_optional_startup_grace_ms": 30_000}
#: A goal needs later turns, and `codex exec` exits after the first.
_FEATURES_OFF = ("plugins", "hooks", "unbounded_connection_retries", "goals")
#: The keywords that the service takes in a strict schema.
_STRICT = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}
    | {"description", "title", "$schema"}
)


def plan(run: Invocation) -> Launch:
    args = [*_ARGS, *(["--model", run.model] if run.model else [])]
    if run.mcp_servers:
        args.remove("--strict-config")  # older releases do not know `_MCP_WAIT`
    files: dict[str, str | bytes] = {".codex/config.toml": tomli_w.dumps(_config(run))}
    prompt = run.prompt_with_schema
    if (schema := run.output_schema) and schema.get("type") == "object" and _strict(schema):
        files["schema.json"], prompt = json.dumps(schema), run.prompt
        args += ["--output-schema", f"{run.home}/schema.json"]
    args += [*run.args, *(["resume", run.resume] if run.resume else [])]
    for number, image in enumerate(run.images, 1):
        files[f"image-{number}{image.suffix}"] = image.data
        args.append(f"--image={run.home}/image-{number}{image.suffix}")
    env = {_KEY: run.endpoint.placeholder} if run.endpoint and not run.login else {}
    return Launch(args=(*args, "-"), env=env, files=files, input=prompt)


def _config(run: Invocation) -> dict[str, Any]:
    config: dict[str, Any] = {
        "analytics": {"enabled": False},  # with no network they would cost 5 s at the end
        "features": dict.fromkeys(_FEATURES_OFF, False),
        "tools": {"experimental_request_user_input": {"enabled": False}},  # nobody would answer
        "model_context_window": run.context_window,
        "model_reasoning_effort": run.effort,
        "developer_instructions": run.append_system_prompt,
        "web_search": None if run.web_tools else "disabled",
        "mcp_servers": {name: _mcp_server(server) for name, server in run.mcp_servers.items()},
    }
    if run.mcp_servers:
        config |= _MCP_WAIT
    if not run.subagents:
        config["agents"] = {"enabled": False}
    if run.repo_instructions:
        config["project_doc_fallback_filenames"] = ["CLAUDE.md"]
    else:
        config |= {"project_doc_max_bytes": 0, "skills": {"include_instructions": False}}
    if run.endpoint:
        gateway = {
            "name": "agentrun",
            "base_url": run.endpoint.base_url,
            **({"requires_openai_auth": True} if run.login else {"env_key": _KEY}),
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 2,
            "stream_idle_timeout_ms": 86_400_000,  # the gateway has its own deadline on silence
        }
        if run.web_tools and any(route.web for route in run.endpoint.service.routes):
            gateway["supports_standalone_web_search"] = True  # most models have no other search
        config |= {"model_provider": "agentrun", "model_providers": {"agentrun": gateway}}
        if run.login:  # the gateway forwards only the account requests that codex needs
            config["chatgpt_base_url"] = run.endpoint.base_url.removesuffix("codex")
            config["features"]["apps"] = False
    return {key: value for key, value in config.items() if value is not None}


def _mcp_server(server: McpServer) -> Mapping[str, object]:
    if server.url:
        return {"url": server.url, "http_headers": dict(server.headers)}
    return server.to_dict()


def _strict(schema: object) -> bool:
    """Whether a schema is strict. codex sends it as strict, and the service refuses any other."""
    if not isinstance(schema, Mapping) or schema.keys() - _STRICT:
        return False
    if "anyOf" in schema:
        return all(map(_strict, schema["anyOf"]))
    kind, properties = schema.get("type", ()), schema.get("properties", {})
    if "object" in kind and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(properties)
    ):
        return False
    items = [schema.get("items")] if "array" in kind else []
    return bool(kind) and all(map(_strict, [*items, *properties.values()]))
