"""Reads the `AGENTRUN_*` variables and the config file. Their fields are made from the options."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError, create_model
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from agentrun._base.text import parse_json, read_toml
from agentrun.errors import Rejected, nearest
from agentrun.options.values import OPTIONS, Option

_SETTINGS = {name: option for name, option in OPTIONS.items() if option.setting}
_PREFIX = "AGENTRUN_"

RawOptions = dict[str, Any]


class _Variables(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, case_sensitive=True
    )


def read_variables() -> RawOptions:
    fields: dict[str, Any] = {n.upper(): (_type(option), None) for n, option in _SETTINGS.items()}
    try:
        found = create_model("Variables", __base__=_Variables, **fields)()
    except ValidationError as error:  # only a switch can be wrong by its type
        name = error.errors()[0]["loc"][0]
        raise Rejected(f"{_PREFIX}{name} takes true or false; correct it") from None
    return {
        name.lower(): _SETTINGS[name.lower()].check(value, _PREFIX + name)
        for name, value in found.model_dump(exclude_none=True).items()
    }


def _type(option: Option[Any]) -> object:
    if option.is_switch:
        return bool | None
    if not option.repeats:
        return str | None

    def split(text: str | None) -> object:
        if text is None or text.lstrip().startswith("["):
            return text and parse_json(text, _PREFIX + option.name.upper())
        parts = text.split(os.pathsep if option.is_path else ",")
        return [part.strip() for part in parts if part.strip()]

    return Annotated[Any, NoDecode, BeforeValidator(split)]


def read_file(path: str) -> tuple[RawOptions, dict[str, tuple[str, RawOptions, bool]]]:
    """The file's options, and each profile's runtime, options and whether it is enabled."""
    table = read_toml(path, "the config file")
    tables = table.pop("profiles", {})
    options = _options(table, path, "", ("profiles",))
    if not isinstance(tables, dict):
        raise Rejected(f"{path}: `profiles` holds tables; write [profiles.NAME]")
    return options, {name: _profile(name, each, path) for name, each in tables.items()}


def _profile(name: str, table: object, path: str) -> tuple[str, RawOptions, bool]:
    prefix = f"profiles.{name}."
    if not isinstance(table, dict):
        raise Rejected(f"{path}: `profiles.{name}` is no table; put it under [profiles.NAME]")
    runtime, enabled = table.pop("runtime", name), table.pop("enabled", True)
    if not isinstance(runtime, str):
        raise Rejected(f"{path}: `{prefix}runtime` takes a runtime's name in quotes; correct it")
    if not isinstance(enabled, bool):
        raise Rejected(f"{path}: `{prefix}enabled` takes true or false; correct it")
    return runtime, _options(table, path, prefix, ("runtime", "enabled")), enabled


def _options(
    table: Mapping[str, object], path: str, prefix: str, also: tuple[str, ...]
) -> RawOptions:
    options: RawOptions = {}
    for key, value in table.items():
        if key in OPTIONS and key not in _SETTINGS:
            raise Rejected(f"{path}: `{prefix}{key}` belongs to one run; pass {OPTIONS[key].flag}")
        if key not in _SETTINGS:
            hint = nearest(key.lower().replace("-", "_"), [*_SETTINGS, *also])
            raise Rejected(f"{path}: unknown key `{prefix}{key}`{hint}; correct or remove it")
        option = _SETTINGS[key]
        checked = option.check(value, f"{path}: `{prefix}{key}`")
        options[key] = option.relative_to(os.path.dirname(os.path.abspath(path)), checked)
    return options
