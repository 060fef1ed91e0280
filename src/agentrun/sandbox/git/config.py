"""Reads and writes git's config files, and finds the credentials in them. No git runs here."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentrun.sandbox.git.nested import read_start

_TOKEN = (
    r"(?a)\s+|[#;].*"
    r'|\[([\w.-]+)(?:[ \t]+"((?:[^"\\\n]|\\.)*)")?\]'
    r'|([A-Za-z][\w-]*)[ \t]*(?:=((?:[^"\\\n#;]|\\[\s\S]|"(?:[^"\\\n]|\\[\s\S])*")*)|(?m:$))'
    r"|(.+)"
)
_ESCAPES = {None: "", "\n": "", "n": "\n", "t": "\t", "b": "\b"}
#: A password in a URL, or a user name that is long enough to be a token.
_USER_INFO = r"(?<=://)(?:[^\s/:@\"]*:[^\s/\"]+|[^\s/:@\"]{20,})@"
_SECRET_NAMES = ("extraheader", "token", "password", "pass", "secret", "apikey")
_MAX_INCLUDED_FILES = 50


class Setting(NamedTuple):
    #: As `git config --list` shows it. Empty for a line that git would not accept.
    key: str
    #: None if there is no `=`, which means true.
    value: str | None

    @property
    def is_on(self) -> bool:
        return self.value is None or self.value.lower() not in ("", "0", "false", "no", "off")


class ConfigFile:
    def __init__(self, path: str, text: str) -> None:
        self.path, self._text = path, text
        self.settings = list(parse(text))

    @property
    def has_credentials(self) -> bool:
        return _strip_urls(self._text) != self._text or any(map(_is_secret, self.settings))

    def included(self, setting: Setting, home: str) -> str | None:
        """The existing file that this setting includes, whatever the condition."""
        section, name = setting.key.partition(".")[0], setting.key.rpartition(".")[2]
        if section not in ("include", "includeif") or name != "path" or not setting.value:
            return None
        path = resolve(setting.value, os.path.dirname(self.path), home)
        return path if os.path.isfile(path) else None


def read_config(path: str) -> ConfigFile:
    return ConfigFile(path, os.fsdecode(read_start(path)))


def with_includes(path: str, home: str) -> Iterator[ConfigFile]:
    """The file, if it exists, and then those that it includes at any depth."""
    paths = [path] if os.path.isfile(path) else []
    for each in paths:
        yield (file := read_config(each))
        for included in filter(None, (file.included(setting, home) for setting in file.settings)):
            if included not in paths and len(paths) < _MAX_INCLUDED_FILES:
                paths.append(included)


def resolve(value: str, folder: str, home: str) -> str:
    """The path that a setting's value names. `folder` is where a relative one starts."""
    value = value.partition("\0")[0]
    return os.path.join(folder, home + value[1:] if value.startswith("~/") else value)


def parse(text: str) -> Iterator[Setting]:
    section = ""
    for token in re.finditer(_TOKEN, text.removeprefix("\ufeff").replace("\r\n", "\n")):
        header, subsection, name, value, invalid = token.groups()
        if invalid or "\0" in token[0]:
            yield Setting("", token[0])
        elif header:
            section = header.lower()
            section += "" if subsection is None else "." + _unescape(subsection, {})
        elif name:
            text = value and _unescape(value.strip(" \t\r"), _ESCAPES)
            yield Setting(f"{section}.{name.lower()}", text)


def format_config(settings: Iterable[Setting]) -> bytes:
    lines = []
    for key, value in settings:
        header, _, name = key.rpartition(".")
        section, dot, subsection = header.partition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if dot else f"[{section}]")
        lines.append(f"\t{name}" if value is None else f"\t{name} = {_quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def without_credentials(settings: Iterable[Setting]) -> Iterator[Setting]:
    for setting in settings:
        if setting.key and not _is_secret(setting):
            yield Setting(_strip_urls(setting.key), setting.value and _strip_urls(setting.value))


def _is_secret(setting: Setting) -> bool:
    key, value = setting.key, setting.value or ""
    if key.endswith(".helper"):  # a shell function that prints a literal password
        return "password=" in value.replace("password=$", "")
    return key.endswith(_SECRET_NAMES) and len(value) > len("false") and "askpass" not in key


def _strip_urls(text: str) -> str:
    suspect = any("@" in rest.partition("/")[0] for rest in text.split("://")[1:])
    return re.sub(_USER_INFO, "", text) if suspect else text  # most runs never compile the pattern


def _unescape(text: str, escapes: dict[str | None, str]) -> str:
    if '"' not in text and "\\" not in text:
        return text
    return re.sub(r'"|\\([\s\S])', lambda found: escapes.get(found[1], found[1]), text)


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
