"""The contract of a runtime plugin: static data, and an adapter that does no I/O."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from agentrun.plugin.failure import Failure
from agentrun.plugin.invocation import Exit, Invocation, Launch
from agentrun.plugin.records import Record
from agentrun.plugin.service import Service

#: Grows when this package's names change in a way that an existing plugin would notice.
API_VERSION = 1

Json = Mapping[str, Any]
Option = Literal[
    "model",
    "effort",
    "image",
    "resume",
    "no_subagents",
    "repo_instructions",
    "append_system_prompt",
    "mcp_config",
    "output_schema",
]


class Adapter(Protocol):
    """One run of one CLI. It touches no file, clock, socket or process."""

    def plan(self, invocation: Invocation) -> Launch:
        """Called first, once. Raises `Rejected` for a request that the CLI cannot honour."""

    def translate(self, message: Json) -> Iterable[Record]:
        """Called for each JSON object on stdout. An unknown shape gives nothing."""

    def conclude(self, exit: Exit) -> Failure | None:
        """Called last, once. None is success, which needs proof from the stream."""


@dataclass(frozen=True, kw_only=True)
class Runtime:
    name: str
    #: The program to find on PATH. None takes it from the first of the runtime args.
    executable: str | None
    adapter: Callable[[], Adapter]
    #: The command that installs the CLI, shown when it is missing.
    install: str = ""
    #: The release that the adapter was proved against. None marks the runtime as unverified.
    version_tried: str | None = None
    #: Arguments that print a help text, and the words that it must hold.
    help_needs: Mapping[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)
    #: Other programs that the CLI's tools call, each with the command that installs it.
    needs: Mapping[str, str] = field(default_factory=dict)
    #: Any other of these options is rejected by name.
    options: frozenset[Option] = frozenset()
    #: True where nothing keeps the CLI from reading the repo's AGENTS.md and the like.
    always_reads_instructions: bool = False
    #: What the CLI can reach through the gateway. The first that has a key is chosen.
    services: tuple[Service, ...] = ()
    #: Whether a model is named `SERVICE/MODEL`, which then chooses the service.
    prefixed_models: bool = False
    #: True where the CLI may also need no key, or use one that the user passes to it.
    gateway_optional: bool = False
    #: Request headers that mark a model call as a subagent's.
    subagent_headers: tuple[str, ...] = ()
    #: For a CLI with no services: the hosts that it is let through to, as `--allow-host` rules,
    hosts: tuple[str, ...] = ()
    #: and the variables, one of which must hold its key. The agent can read that key.
    key_variables: tuple[str, ...] = ()
    #: The files and folders in HOME that a resume needs. `*` is all of HOME but its caches.
    session_paths: tuple[str, ...] = ()
    #: Whether the CLI finds a session only from the folder that it ran in.
    resumes_in_place: bool = False
    #: What a user should know, such as repo files that the CLI loads whatever it is told.
    caveats: tuple[str, ...] = ()
    api_version: int = API_VERSION
