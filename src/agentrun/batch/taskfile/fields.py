"""Checks a task's fields, and lays them over the command line's and the file's defaults.

Every error names the place and the field. One about an option that came as a flag names the flag.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from agentrun.batch.repos.mirror import checked_url, is_url
from agentrun.batch.taskfile.reader import Table
from agentrun.delegation.request import NOT_FOR_DELEGATIONS, TERMS, read_order
from agentrun.errors import Rejected, nearest
from agentrun.options.settings import Settings
from agentrun.options.values import OPTIONS
from agentrun.runner.inputs.files import checked_prompt

MAX_ID = 128
_OWN = ("id", "prompt", "prompt_file")
_FIELDS = (*_OWN, *TERMS, *OPTIONS)
_NAMES = {
    **{option.flag: name for name, option in OPTIONS.items()},
    **{term.flag: name for name, term in TERMS.items()},
    "--prompt": "prompt",
    "--prompt-file": "prompt_file",
}
_FLAG = re.compile(r"(?<![\w/-])--[a-z][a-z-]*(?![\w/.-])")
_REFUSED = {
    **{name: fix for name, fix in NOT_FOR_DELEGATIONS.items() if name != "work"},
    "key": "the batch gives each task a key",
    "rerun": "the batch runs interrupted tasks again by itself",
    "format": "pass it to the command",
}
#: A task that passes one more variable must not lose those that all tasks get.
_ADDING = ("env", "env_file")


class Layer:
    """The fields of one table, each checked, with absolute paths."""

    def __init__(self, table: Table, folder: str, *, flags: bool = False) -> None:
        self._table, self._flags = table, flags
        self.fields: dict[str, Any] = {}
        for written, value in table.fields.items():
            name = "agents" if written == "agent" else written
            if name not in _FIELDS and name not in _REFUSED:
                hint = nearest(name.lower().strip(" -").replace("-", "_"), _FIELDS)
                raise Rejected(
                    f"{table.place(name)}: unknown field `{name:.60}`{hint}; correct or remove it"
                )
            try:
                if name in self.fields:
                    raise Rejected("`agent` and `agents` are one field; keep one")
                if value is not None:
                    self.fields[name] = _checked(name, value, folder)
            except Rejected as error:
                raise self.fault(name, error) from None

    def place(self, name: str | None = None) -> str:
        return self._table.place(
            "agent" if name == "agents" and name not in self._table.fields else name
        )

    def fault(self, name: str, error: Rejected | str) -> Rejected:
        if self._flags:
            return Rejected(str(error))
        cause = _FLAG.sub(lambda flag: _as_field(flag[0]), str(error))
        named = cause if f"`{name}`" in cause.partition(";")[0] else f"`{name}`: {cause}"
        return Rejected(f"{self.place(name)}: {named}")


class Layers:
    """All that holds for one task. The last layer is its own."""

    def __init__(self, defaults: Layer, flags: Layer, own: Layer) -> None:
        self._layers = (defaults, flags, own)
        self._own = own
        self.fields: dict[str, Any] = {}
        for layer in self._layers:
            if {"prompt", "prompt_file"} <= layer.fields.keys():
                raise layer.fault("prompt_file", "`prompt_file` comes with a `prompt`; keep one")
            if layer.fields.keys() & {"prompt", "prompt_file"}:
                self.fields |= {"prompt": None, "prompt_file": None}
            self.fields |= {n: value for n, value in layer.fields.items() if n not in OPTIONS}
        lowest, middle, top = (
            {name: value for name, value in layer.fields.items() if name in OPTIONS}
            for layer in self._layers
        )
        self.fields |= Settings(middle, lowest, {}).request(top).given
        for name in self.fields.keys() & _ADDING:
            self.fields[name] = [
                item for each in self._layers for item in each.fields.get(name, ())
            ]

    def require(self, names: Sequence[str], fix: str) -> None:
        if not any(self.fields.get(name) for name in names):
            raise Rejected(f"{self._own.place()}: the task has no `{names[0]}`; {fix}")

    @contextmanager
    def blaming(self, otherwise: str) -> Iterator[None]:
        """Places an error at the first field that it names."""
        try:
            yield
        except Rejected as error:
            named = [_NAMES.get(flag) for flag in _FLAG.findall(str(error))]
            named += re.findall(r"\b[a-z]+_[a-z_]+\b", str(error).partition(";")[0])
            name = next((name for name in named if name in self.fields), otherwise)
            layer = next((each for each in self._layers[::-1] if name in each.fields), self._own)
            raise layer.fault(name, error) from None


def flag_layer(given: Mapping[str, Any]) -> Layer:
    return Layer(Table(given, lambda _: "the command line"), os.getcwd(), flags=True)


def _checked(name: str, value: Any, folder: str) -> Any:
    if name in _REFUSED:
        raise Rejected(f"a batch's task takes no `{name}`; {_REFUSED[name]}")
    if not _is_text(value):
        raise Rejected("it holds half a character, such as \\ud83d; remove that")
    if name == "id":
        return _id(value)
    if name == "prompt":
        if not (isinstance(value, str) and value.strip()):
            raise Rejected("`prompt` takes text that is not blank; correct it")
        return checked_prompt(value)
    if name == "repo" and isinstance(value, str) and is_url(value.strip(), folder):
        return checked_url(value.strip())
    if name in ("repo", "prompt_file"):
        return os.path.join(folder, str(OPTIONS["cwd"].check(value, f"--{name.replace('_', '-')}")))
    if name in TERMS:
        order, _ = read_order("?", {"agents": "?", "setup": "?", name: value}, folder)
        return getattr(order, name)
    return OPTIONS[name].relative_to(folder, OPTIONS[name].check(value))


def _id(value: object) -> str:
    text = str(value) if type(value) is int else value
    if not (isinstance(text, str) and text.strip() and text.isprintable() and len(text) <= MAX_ID):
        raise Rejected(f"`id` takes one line of 1 to {MAX_ID} characters; correct it")
    return text.strip()


def _is_text(value: object) -> bool:
    """JSON can spell a lone surrogate. Those that stand for a file name's bytes are let through."""
    items = value if isinstance(value, list) else [value]
    return not any(
        isinstance(item, str) and re.search("[\ud800-\udc7f\udd00-\udfff]", item) for item in items
    )


def _as_field(flag: str) -> str:
    return f"`{_NAMES[flag]}`" if flag in _NAMES else flag
