"""The contract of a runtime plugin: static data, and an adapter that does no I/O."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, get_args

from agentrun._base.valueclass import valueclass
from agentrun.plugin.failure import Failure
from agentrun.plugin.invocation import Exit, Invocation, Launch
from agentrun.plugin.reading import Json
from agentrun.plugin.records import Record
from agentrun.plugin.service import ProtocolName, Service
from agentrun.plugin.settings import SettingsFile, SettingsRequest, UserSettings

if TYPE_CHECKING:
    from agentrun.plugin.login import Login

#: Incremented for any change that can break an existing runtime plugin.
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
    "context_window",
]
#: The nine options of API version 1. A later option is not added, so no plugin claims it unawares.
STANDARD_OPTIONS: frozenset[Option] = frozenset(get_args(Option)[:9])


class Adapter(Protocol):
    """Translates one run of one CLI. It must not use files, clocks, sockets or processes."""

    def plan(self, invocation: Invocation) -> Launch:
        """Describe the process. Called once, first. Raise `Rejected` for an unsupported request."""

    def translate(self, message: Json) -> Iterable[Record]:
        """Translate one JSON object from stdout. Yield nothing for an unknown message."""

    def conclude(self, exit: Exit) -> Failure | None:
        """Return the failure, or None if the stream proved success. Called once, last."""


class LoginStore(NamedTuple):
    """Where a CLI stores its own logins. This is enough to see that it has none."""

    #: A JSON file, by its path in HOME.
    file: str
    #: The command that logs in. It is shown after the words "log in with".
    command: str
    #: Imports and returns the kinds of entry in the file, preferred first. See `plugin.login`.
    logins: Callable[[], "Sequence[Login]"]
    #: Variables that move the file's folder. The first that is set applies; empty means the
    #: default.
    folder_variables: tuple[str, ...] = ()
    #: A variable that may contain the file's content.
    body_variable: str | None = None
    #: A variable from which the CLI reads the bare token of its direct login.
    token_variable: str | None = None
    #: Whether the login may be in the macOS keychain instead.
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
    #: The CLI version that the adapter was tested with. None marks the runtime as unverified.
    version_tried: str | None = None
    #: The oldest CLI version that the adapter works with. An older one is rejected.
    oldest_version: str | None = None
    #: The CLI's npm or PyPI package. Its metadata gives the version without starting the CLI.
    package: str | None = None
    #: For `doctor`: arguments that print a help text, and the words that it must contain.
    help_needs: Mapping[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)
    #: Variables without which the CLI prints no help. Each is given the private HOME.
    help_homes: tuple[str, ...] = ()
    #: Other programs that the CLI's tools call, each with the command that installs it.
    needs: Mapping[str, str] = field(default_factory=dict)
    #: The options that the runtime supports. Any other is rejected.
    options: frozenset[Option] = frozenset()
    #: True if the CLI always reads the repo's AGENTS.md and similar files.
    always_reads_instructions: bool = False
    #: The instruction files that the CLI reads: always, or with `repo_instructions`. None means
    #: both AGENTS.md and CLAUDE.md. A run warns of one that it leaves unread.
    instruction_files: Mapping[str, Literal["always", "on_request"]] | None = None
    #: The model services that the CLI can use through the gateway. The first with a key is chosen.
    services: tuple[Service, ...] = ()
    #: The protocols, preferred first, in which the adapter can use any plugin's service.
    protocols: tuple[ProtocolName, ...] = ()
    #: The key variables that this CLI prefers to a service's others.
    key_order: tuple[str, ...] = ()
    #: The user's files that can choose a model service, and a pure function that interprets them.
    settings_files: tuple[SettingsFile, ...] = ()
    read_settings: Callable[[SettingsRequest], UserSettings] | None = None
    #: Whether a model is named `SERVICE/MODEL`, which then chooses the service.
    prefixed_models: bool = False
    #: True if the CLI can also run without a key, or with one that the user passes to it.
    gateway_optional: bool = False
    #: None where the CLI has no login that agentrun can use.
    login: LoginStore | None = None
    #: Request headers that mark a model call as a subagent's, each as `name` or `name: value`.
    subagent_headers: tuple[str, ...] = ()
    #: For a CLI with no services: the hosts that it may reach, as `--allow-host` rules.
    hosts: tuple[str, ...] = ()
    #: For such a CLI: the variables, one of which must contain its key. The agent can read the key.
    key_variables: tuple[str, ...] = ()
    #: The files and folders in HOME that a resume needs. `*` is all of HOME except its caches.
    session_paths: tuple[str, ...] = ()
    #: Whether the CLI finds a session only from the folder that it ran in.
    resumes_in_place: bool = False
    #: Notes for `agentrun runtimes`, such as repo files that the CLI always loads.
    caveats: tuple[str, ...] = ()
    api_version: int = API_VERSION
