"""What the host asks of an adapter, and the process that the adapter describes in return."""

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
        """A file name ending that fits the content, such as `.png`."""
        return "." + self.media_type.removeprefix("image/")

    @property
    def base64(self) -> str:
        import binascii

        return binascii.b2a_base64(self.data, newline=False).decode()


@valueclass(kw_only=True)
class McpServer:
    """A server that is started by `command`, or else reached at `url`."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@valueclass(kw_only=True)
class Endpoint:
    """The gateway as the agent sees it."""

    service: Service
    #: In the same form as the service's own base URL.
    base_url: str
    #: Stands in for the key, and is worth nothing outside this run.
    placeholder: str
    #: Which of the service's keys it stands in for.
    key: Key


@valueclass(kw_only=True)
class Invocation:
    """One run. The host has checked it all, and that the runtime supports each option set."""

    prompt: str
    cwd: str
    #: The private HOME as the agent sees it.
    home: str
    #: None when the CLI reaches its model without the gateway.
    endpoint: Endpoint | None = None
    #: The service that the run uses the CLI's own login for. The host writes the login file. With
    #: no endpoint, calls go straight to this service's base URL.
    login: Service | None = None
    #: With a login and no endpoint: the limits that the adapter must keep.
    limits: Mapping[Limit, float] = field(default_factory=dict)
    #: None leaves the choice to the CLI.
    model: str | None = None
    effort: str | None = None
    images: tuple[Image, ...] = ()
    #: The id of the session to continue. Its files are back in the private HOME.
    resume: str | None = None
    subagents: bool = True
    repo_instructions: bool = False
    append_system_prompt: str | None = None
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    output_schema: Mapping[str, Any] | None = None
    #: Whether tools that browse from the provider's side may be offered.
    web_tools: bool = False
    #: What followed `--`.
    args: tuple[str, ...] = ()

    @property
    def prompt_with_schema(self) -> str:
        """The prompt, asking in words for the output schema. For a CLI with no flag for one."""
        if self.output_schema is None:
            return self.prompt
        import json

        return (
            f"{self.prompt}\n\nYour final message must be one JSON value and nothing else, "
            f"valid under this JSON Schema:\n{json.dumps(self.output_schema)}"
        )


@valueclass(kw_only=True)
class Launch:
    """A process as data. The host performs it."""

    #: The arguments after the executable. Never the prompt, and never a secret.
    args: tuple[str, ...]
    #: Set on top of the environment that the host builds.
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

    #: 128 + N for signal N. 0 also when the host ended a process that hung after `Done`.
    code: int
    #: The end of its stderr. It can explain a failure, but is no proof of success.
    stderr: str = ""
