"""Validates a task's fields, and merges them with the command line and the file's defaults."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from agentrun._base.sanitize import one_line
from agentrun.batch.repos.mirror import checked_url, is_url, short_name
from agentrun.batch.taskfile.reader import Table
from agentrun.errors import Rejected, nearest
from agentrun.options import types
from agentrun.options.values import KEYS, Options, options_of
from agentrun.runner.inputs.files import checked_prompt

MAX_ID = 128
#: The fields that are not options of a delegation or a run, except `work`.
_OWN_FIELDS = ("id", "prompt", "prompt_file", "repos")
_OPTIONS = [n for n, o in options_of("batch").items() if o.level != "command" or n == "work"]


class Layer(NamedTuple):
    """The valid fields of one table, with absolute paths."""

    #: Where the table is, for errors. Empty for the command line.
    place: str
    options: Options
    own: dict[str, Any]

    def sets(self, name: str) -> bool:
        return name in self.own or name in self.options.given

    def error(self, name: str, error: Rejected) -> Rejected:
        return Rejected(f"{self.place}: `{name}`: {error}") if self.place else error


def read_layer(table: Table, folder: str) -> Layer:
    values: dict[str, Any] = {}
    for key, value in table.fields.items():
        name = KEYS[key].name if key in KEYS else key
        try:
            if name in values:
                raise Rejected(f"`{key}` is set a second time, in another spelling", fix="keep one")
            parsed = _parse(name, value, folder)
        except Rejected as error:
            raise Rejected(f"{table.place}: {error}") from None
        if parsed is not None:
            values[name] = parsed
    for one, other in (("prompt_file", "prompt"), ("repos", "repo")):
        if one in values and other in values:
            raise Rejected(f"{table.place}: `{one}` comes with a `{other}`", fix="keep one")
    own = {name: values.pop(name) for name in _OWN_FIELDS if name in values}
    return Layer(table.place, Options(values), own)


class TaskFields:
    """All that applies to one task. Later layers override earlier ones; the last is its own."""

    def __init__(self, *layers: Layer) -> None:
        self._layers = layers
        self.place = layers[-1].place
        self.options = Options()
        self.own: dict[str, Any] = {}
        for layer in layers:
            self.options = layer.options.over(self.options, in_task=True)
            for rivals in (("prompt", "prompt_file"), ("repo", "repos")):
                if any(map(layer.sets, rivals)):
                    self.own = {n: value for n, value in self.own.items() if n not in rivals}
            self.own |= layer.own

    def by_repo(self, id: str) -> Iterator[tuple[str, Options]]:
        """The id and options of the task, or of one task for each of its `repos`."""
        if not (repos := self.own.get("repos")):
            yield id, self.options
            return
        for repo, name in repos.items():
            yield f"{id}/{name}", self.options.replace(repo=repo)

    def missing(self, name: str, fix: str) -> Rejected:
        return Rejected(f"{self.place}: the task has no `{name}`", fix=fix)

    @contextmanager
    def locating_errors(self, default: str) -> Iterator[None]:
        """Add to a rejection the field that it is about, and the table that sets that field."""
        try:
            yield
        except Rejected as error:
            name = error.option or default
            setters = (layer for layer in reversed(self._layers) if layer.sets(name))
            raise next(setters, self._layers[-1]).error(name, error) from None


def _parse(name: str, value: Any, folder: str) -> Any:
    if name not in (*_OWN_FIELDS, *_OPTIONS):
        if option := KEYS.get(name):
            fix = option.instead or "pass it to the command"
            raise Rejected(f"a batch's task takes no `{name}`", fix=fix)
        hint = nearest(name.lower().strip(" ").replace("-", "_"), (*_OWN_FIELDS, *_OPTIONS))
        raise Rejected(f"unknown field `{name:.60}`{hint}")
    if value is None:
        return None
    if name == "repos":
        return _parse_repos(value, folder)
    if name in _OWN_FIELDS:
        return _parse_own(name, value, folder)
    if name == "repo" and isinstance(value, str) and is_url(value.strip(), folder):
        try:
            return checked_url(value.strip())
        except Rejected as error:
            raise Rejected(f"`repo`: {error}") from None
    return KEYS[name].absolute(KEYS[name].parse(value, f"`{name}`"), folder)


def _parse_repos(value: Any, folder: str) -> dict[str, str]:
    """Each repository's name: its last part or, if two end alike, the text as it was written."""
    if not (isinstance(value, list) and value and all(isinstance(each, str) for each in value)):
        raise Rejected('`repos` takes a list of paths or git URLs, such as ["../shop"]')
    written: dict[str, str] = {}
    for text in value:
        repo = _parse("repo", text, folder)
        written.setdefault(os.path.realpath(repo) if os.path.isabs(repo) else repo, text.strip())
    counts = Counter(map(short_name, written))
    return {
        repo: one_line(short_name(repo) if counts[short_name(repo)] == 1 else text)
        for repo, text in written.items()
    }


def _parse_own(name: str, value: Any, folder: str) -> str:
    try:
        if name == "prompt_file":
            return os.path.join(folder, types.FILE.parse(value))
        if name == "prompt":
            if not (isinstance(value, str) and value.strip()):
                raise ValueError("text that is not blank")
            return checked_prompt(value)
        id = str(value) if type(value) is int else value
        if not (isinstance(id, str) and id.strip() and id.isprintable() and len(id) <= MAX_ID):
            raise ValueError(f"one line of 1 to {MAX_ID} characters")
        return id.strip()
    except ValueError as expected:
        raise Rejected(f"`{name}` takes {expected}") from None
