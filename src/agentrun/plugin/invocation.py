"""An adapter's input and output: the run that is requested, and the process to start for it."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from agentrun._base.valueclass import valueclass
from agentrun.plugin.records import Limit
from agentrun.plugin.service import Key, Service


@valueclass()
class Image:
    media_type: str
    data: bytes = field(repr=False)

    @property
    def suffix(self) -> str:
        """The file extension for this media type, such as `.png`."""
        return "." + self.media_type.removeprefix("image/")

    @property
    def base64(self) -> str:
        import binascii

        return binascii.b2a_base64(self.data, newline=False).decode()


@valueclass(kw_only=True)
class McpServer:
    """An MCP server. It has either a `command` that starts it or a `url`."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The usual entry under `mcpServers`: `url` and `headers`, or `command`, `args`, `env`."""
        if self.url:
            return {"url": self.url, "headers": dict(self.headers)}
        return {"command": self.command, "args": self.args, "env": dict(self.env)}


@valueclass(kw_only=True)
class Endpoint:
    """The address and key with which the agent reaches agentrun's model gateway."""

    service: Service
    #: In the same form as the service's own base URL.
    base_url: str
    #: A substitute for the real key. It is valid only in this run.
    placeholder: str
    #: The service's key that the placeholder replaces.
    key: Key
    #: The base URL that the gateway forwards to. Empty for the scripted model.
    upstream: str = ""


@valueclass(kw_only=True)
class Invocation:
    """One requested run. agentrun has validated it, and the runtime supports every option in it."""

    prompt: str
    cwd: str
    #: The private HOME as the agent sees it.
    home: str
    #: The private temp dir as the agent sees it. It is also in `TMPDIR`.
    tmp: str = "/tmp"
    #: None when the CLI reaches its model without the gateway.
    endpoint: Endpoint | None = None
    #: The model service, if the run uses the CLI's own login. agentrun writes the login file.
    #: Without an endpoint, the CLI calls this service's base URL directly.
    login: Service | None = None
    #: The limits that the adapter must enforce, if there is a login and no endpoint.
    limits: Mapping[Limit, float] = field(default_factory=dict)
    #: None leaves the choice to the CLI.
    model: str | None = None
    effort: str | None = None
    #: The model's context size in tokens. None leaves it to the CLI.
    context_window: int | None = None
    #: `UserSettings.model_settings`, if the CLI's own settings chose the model's service.
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    images: tuple[Image, ...] = ()
    #: The id of the session to continue. Its files have been restored to the private HOME.
    resume: str | None = None
    subagents: bool = True
    repo_instructions: bool = False
    append_system_prompt: str | None = None
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    output_schema: Mapping[str, Any] | None = None
    #: Whether the agent may have tools that browse the web from the model service's side.
    web_tools: bool = False
    #: The user's arguments after `--`.
    args: tuple[str, ...] = ()

    @property
    def prompt_with_schema(self) -> str:
        """The prompt with the output schema appended, for a CLI that has no flag for a schema."""
        if self.output_schema is None:
            return self.prompt
        import json

        return (
            f"{self.prompt}\n\nYour final message must be one JSON value and nothing else, "
            f"valid under this JSON Schema:\n{json.dumps(self.output_schema)}"
        )


@valueclass(kw_only=True)
class Launch:
    """The description of the CLI's process. agentrun starts it."""

    #: The arguments after the executable. Never the prompt, and never a secret.
    args: tuple[str, ...]
    #: Variables that are added to the sandbox's environment, or override it.
    env: Mapping[str, str] = field(default_factory=dict)
    #: Files for the private HOME, by their path relative to it.
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    #: The first bytes of stdin, as UTF-8.
    input: str = ""
    #: True leaves stdin open for `Send`, until `CloseInput`.
    keep_input_open: bool = False


@valueclass()
class Exit:
    """How the process ended."""

    #: 128 + N for signal N. It is 0 if agentrun stopped a process that hung after `Done`.
    code: int
    #: The end of its stderr. It can explain a failure, but is no proof of success.
    stderr: str = ""
