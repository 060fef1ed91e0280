"""The contract of a runtime plugin: static data, and an adapter that does no I/O."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from agentrun._base.valueclass import valueclass
from agentrun.plugin.failure import Failure
from agentrun.plugin.invocation import Exit, Invocation, Launch
from agentrun.plugin.reading import Json
from agentrun.plugin.records import Record
from agentrun.plugin.service import Service

if TYPE_CHECKING:
    from agentrun.plugin.login import Login

#: Grows when this package's names change in a way that an existing plugin would notice.
API_VERSION = 1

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


class LoginStore(NamedTuple):
    """Where a CLI keeps its own logins: enough to tell, with no further import, if it has none."""

    #: A JSON file, by its path in HOME.
    file: str
    #: Ends the sentence "log in with".
    command: str
    #: Imports and gives the kinds of entry in it, the preferred one first. See `plugin.login`.
    logins: Callable[[], "Sequence[Login]"]
    #: Variables that move the file's folder. The first that is set holds; empty is the default.
    folder_variables: tuple[str, ...] = ()
    #: A variable that may hold the file's content,
    body_variable: str | None = None
    #: and one in which the CLI takes the bare token of its direct login.
    token_variable: str | None = None
    #: Whether the macOS keychain may hold it instead.
    keychain: bool = False

    def locate(self, home: str, environ: Mapping[str, str]) -> tuple[str, str | None]:
        """The file's path, and its folder if a variable has moved it."""
        moved = next((environ[name] for name in self.folder_variables if name in environ), "")
        if not moved:
            return os.path.join(home, self.file), None
        moved = home + moved[1:] if moved.partition("/")[0] == "~" else moved
        moved = moved if os.path.isabs(moved) else os.path.abspath(moved)
        return os.path.join(moved, os.path.basename(self.file)), moved


@valueclass(kw_only=True)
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
    #: Variables without which the CLI prints no help. Each is given the private HOME.
    help_homes: tuple[str, ...] = ()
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
    #: None where the CLI has no login that agentrun can use.
    login: LoginStore | None = None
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
