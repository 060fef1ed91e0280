"""How a runtime plugin learns which model service the user has set their CLI up for."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from agentrun.plugin.reading import Json
from agentrun.plugin.service import Service

_EMPTY: Mapping[str, str] = MappingProxyType({})


class SettingsFile(NamedTuple):
    """A CLI's settings: `.toml`, `.env`, or else JSON in which comments are allowed."""

    #: Its path in HOME.
    file: str
    #: Pairs of a variable that moves it, and its path below that variable's. The first set applies.
    moved_by: tuple[tuple[str, str], ...] = ()


class SettingsRequest(NamedTuple):
    """What `Runtime.read_settings` gets."""

    environ: Mapping[str, str]
    #: The parsed content of each file that exists, by `SettingsFile.file`.
    files: Mapping[str, Json]
    #: The service and the model that the options name.
    service: str | None = None
    model: str | None = None


class UserSettings(NamedTuple):
    """What the CLI itself would use. agentrun's options override it."""

    #: The setting that chose `service`, `base_url` or `key`, for messages.
    origin: str = ""
    #: These override the user's variables, outside the sandbox only.
    variables: Mapping[str, str] = _EMPTY
    #: The name of a service, or one that the settings define.
    service: str | Service | None = None
    base_url: str | None = None
    #: A key, or a shell command that prints one. Either overrides the service's variables.
    key: str | None = None
    key_command: str | None = None
    key_command_ttl_s: float | None = None
    #: Where that key or command is set, if not in `origin`.
    key_origin: str = ""
    #: The gateway adds these to each call.
    headers: Mapping[str, str] = _EMPTY
    query: Mapping[str, str] = _EMPTY
    #: The variable that gave `headers`. The CLI gets it only if its calls bypass the gateway.
    header_variable: str | None = None
    model: str | None = None
    #: What the settings say about that model, in the CLI's own form. The agent can read it.
    model_settings: Json = _EMPTY
    #: Variables to set inside the sandbox, and variables to keep out of it.
    passed: Mapping[str, str] = _EMPTY
    withheld: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"UserSettings(origin={self.origin!r})"  # the rest may contain secrets
