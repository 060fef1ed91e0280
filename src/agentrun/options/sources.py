"""Reads, validates and layers the settings with pydantic-settings.

Its model has a field for each option that may be a setting. Importing this module takes longer
than the rest of start-up, so the result is cached.
"""

import os
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, Field, PlainValidator, TypeAdapter, ValidationError, create_model
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from agentrun._base.text import decode, parse_toml
from agentrun.errors import Rejected, nearest
from agentrun.options.spec import Option
from agentrun.options.values import BY_VARIABLE, KEYS, OPTIONS, is_cleared

_SETTINGS = {name: option for name, option in OPTIONS.items() if option.setting != "none"}


class _Input(NamedTuple):
    """A value before validation."""

    value: object
    #: Its variable, or its file and key.
    source: str
    #: Where its relative paths start. None leaves them relative to the working directory.
    folder: str | None = None


class _Base(BaseSettings):
    model_config = SettingsConfigDict(
        case_sensitive=True, env_ignore_empty=True, validate_default=False
    )

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: Any, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """The caller passes the sources, highest first."""
        return tuple(init_settings.init_kwargs["sources"])


def _validate(option: Option[Any], found: _Input | dict[str, _Input]) -> tuple[object, str]:
    inputs = list(found.values()) if isinstance(found, dict) else [found]
    values = []
    for value, source, folder in inputs:
        parsed = option.parse(value, source)
        values.append(parsed if folder is None else option.absolute(parsed, folder))
    combined = sum(values, ()) if option.merge == "extend" else values[0]
    return combined, " and ".join(each.source for each in inputs)


#: A field is named as its variable is, since pydantic reserves names such as `copy`.
_FIELDS: dict[str, Any] = {
    option.variables[0]: (
        Annotated[Any, PlainValidator(partial(_validate, option))],
        Field(None, validation_alias=AliasChoices(*option.variables)),
    )
    for option in _SETTINGS.values()
}
_Model: Any = create_model("Settings", __base__=_Base, **_FIELDS)


def _as_layer(source: PydanticBaseSettingsSource, inputs: Mapping[str, _Input]) -> dict[str, Any]:
    """Apply the merge rules. pydantic-settings replaces a lower value, but merges dictionaries."""
    higher = [
        {BY_VARIABLE[n].name: each.value for n, each in layer.items() if isinstance(each, _Input)}
        for layer in source.settings_sources_data.values()
    ]
    return {
        OPTIONS[name].variables[0]: {each.source: each} if OPTIONS[name].merge == "extend" else each
        for name, each in inputs.items()
        if not any(is_cleared(name, each.value, layer) for layer in higher)
    }


class _Variables(EnvSettingsSource):
    def __call__(self) -> dict[str, Any]:
        found, inputs = super().__call__(), {}
        for name, option in _SETTINGS.items():
            if text := next((found[each] for each in option.variables if each in found), None):
                variable = next(each for each in option.variables if os.environ.get(each))
                value = _boolean(text) if option.is_switch else option.split(text, variable)
                inputs[name] = _Input(value, variable)
        return _as_layer(self, inputs)


def _boolean(text: str) -> bool | str:
    try:
        return TypeAdapter(bool).validate_python(text.strip())
    except ValidationError:
        return text  # the option rejects it, and names the variable


class _Table(InitSettingsSource):
    """The top of the config file, or one of its profiles."""

    def __init__(self, table: Mapping[str, object], path: str, prefix: str = "") -> None:
        super().__init__(_Model, {})
        self.__name__ = prefix or path
        self._inputs: dict[str, _Input] = {}
        for key, value in table.items():
            source = f"{path}: `{prefix}{key}`"
            if not (option := KEYS.get(key)):
                known = [*_SETTINGS, *(("runtime", "enabled") if prefix else ("profiles",))]
                hint = nearest(key.lower().replace("-", "_"), known)
                raise Rejected(f"{path}: unknown key `{prefix}{key}`{hint}")
            if option.setting == "none":
                raise Rejected(f"{source} belongs to one run", fix=f"pass {option.flag}")
            if option.setting == "global" and prefix:
                raise Rejected(f"{source} is not about one agent", fix="move it to the top")
            if option.name in self._inputs:
                raise Rejected(
                    f"{source} is set a second time, in another spelling", fix="keep one"
                )
            self._inputs[option.name] = _Input(value, source, os.path.dirname(path))

    def __call__(self) -> dict[str, Any]:
        return _as_layer(self, self._inputs)


def read_settings(path: str, content: bytes) -> tuple[object, dict[str, object]]:
    """The fields of a `Profile` for the defaults, and for each profile."""
    path = path and os.path.abspath(path)
    what = f"the config file {path}"
    document = parse_toml(decode(content, what), what)
    if not isinstance(tables := document.pop("profiles", {}), dict):
        raise Rejected(f"{path}: `profiles` must contain tables", fix="write [profiles.NAME]")
    variables, file = _Variables(_Model), _Table(document, path)
    _layered(file)  # an overridden value must be valid too
    profiles: dict[str, object] = {}
    for name, table in tables.items():
        prefix = f"profiles.{name}"
        if not isinstance(table, dict):
            raise Rejected(f"{path}: `{prefix}` is no table", fix="put it under [profiles.NAME]")
        runtime, enabled = table.pop("runtime", name), table.pop("enabled", True)
        if not isinstance(runtime, str):
            raise Rejected(f"{path}: `{prefix}.runtime` takes a runtime's name in quotes")
        if not isinstance(enabled, bool):
            raise Rejected(f"{path}: `{prefix}.enabled` takes true or false")
        _layered(profile := _Table(table, path, f"{prefix}."))
        profiles[name] = (runtime, enabled, *_layered(variables, profile, file))
    return ("", True, *_layered(variables, file)), profiles


def read_project(document: Mapping[str, object], path: str) -> tuple[Any, Any]:
    """The values of a project file, and their sources."""
    allowed = [name for name, option in OPTIONS.items() if option.in_project != "never"]
    for key in document:
        if key == "profiles":
            raise Rejected(f"{path} cannot have profiles", fix="move them to your config file")
        if not (option := KEYS.get(key)):
            hint = nearest(key.lower().replace("-", "_"), allowed)
            is_table = isinstance(document[key], dict) and not hint
            fix = "write every key at the top, with no [table]" if is_table else None
            raise Rejected(f"{path}: unknown key `{key:.60}`{hint}", fix=fix)
        if option.name not in allowed:
            cause = f"{path}: `{key}` cannot be set by a repository"
            raise Rejected(cause, fix=option.instead or f"pass {option.flag}")
    return _layered(_Table(document, path))


def _layered(*sources: PydanticBaseSettingsSource) -> tuple[dict[str, object], dict[str, str]]:
    """Each option's value, and its source."""
    found = {BY_VARIABLE[field].name: pair for field, pair in _Model(sources=sources) if pair}
    return {n: pair[0] for n, pair in found.items()}, {n: pair[1] for n, pair in found.items()}
