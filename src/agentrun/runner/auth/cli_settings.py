"""Reads the user's own settings of a CLI, and has the runtime plugin interpret them."""

import io
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from agentrun._base import text
from agentrun._base.locations import user_home
from agentrun.errors import Rejected
from agentrun.plugin import Json, Runtime, SettingsFile, SettingsRequest, UserSettings

_STRING = r'("(?:[^"\\]|\\.)*+"?)'


class CliSettings(NamedTuple):
    values: UserSettings = UserSettings()
    #: The files that were read, if they changed the values.
    files: tuple[str, ...] = ()


def read_cli_settings(runtime: Runtime, request: SettingsRequest, *, files: bool) -> CliSettings:
    """Without `files`, only the variables are interpreted."""
    if not runtime.read_settings:
        return CliSettings()
    wanted = runtime.settings_files if files else ()
    paths = {each.file: _locate(each, request.environ) for each in wanted}
    paths = {name: path for name, path in paths.items() if os.path.isfile(path)}
    content = {name: _parse(path, runtime) for name, path in paths.items()}
    values = _interpret(runtime, request._replace(files=content))
    if paths and _equals_without_files(runtime, request, values):
        paths = {}
    return CliSettings(values, tuple(paths.values()))


def _equals_without_files(runtime: Runtime, request: SettingsRequest, values: UserSettings) -> bool:
    try:
        return values == _interpret(runtime, request)
    except Rejected:
        return False


def _interpret(runtime: Runtime, request: SettingsRequest) -> UserSettings:
    try:
        values = runtime.read_settings and runtime.read_settings(request)
        if not isinstance(values, UserSettings):
            raise TypeError("it returns no UserSettings")
    except Rejected:
        raise
    except (Exception, SystemExit) as error:
        cause = f"read_settings of {runtime.name} is broken ({type(error).__name__}: {error})"
        raise Rejected(cause, fix="update its plugin", failure="incompatible") from error
    return values


def _locate(file: SettingsFile, environ: Mapping[str, str]) -> str:
    home = user_home(environ)
    for variable, below in file.moved_by:
        if moved := environ.get(variable):
            moved = home + moved[1:] if moved.partition("/")[0] == "~" else moved
            return os.path.abspath(os.path.join(moved, below))
    return os.path.join(home, file.file)


def _parse(path: str, runtime: Runtime) -> Json:
    what = f"{runtime.name}'s settings file"
    try:
        content, what = text.read_text(path, what), f"{what} {path}"
        if path.endswith(".toml"):
            return text.parse_toml(content, what)
        if path.endswith(".env"):
            from dotenv.parser import parse_stream

            lines = parse_stream(io.StringIO(content, newline=None))
            return {line.key: line.value for line in lines if line.key}
        value = text.parse_json(plain_json(content).strip() or "{}", what)
        if not isinstance(value, dict):
            raise Rejected(f"{what} is not a JSON object")
    except Rejected as error:
        fix = "it may name your model service, so repair it, or pass --base-url"
        raise Rejected(error.cause, fix=fix, failure="incompatible") from None
    return value


def plain_json(content: str) -> str:
    """Remove comments and trailing commas. Line numbers stay as they are."""
    comment = rf"(?s){_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)"
    content = re.sub(comment, lambda match: match[1] or "\n" * match[0].count("\n"), content)
    return re.sub(rf"(?s){_STRING}|,(?=\s*[]}}])", lambda match: match[1] or "", content)
