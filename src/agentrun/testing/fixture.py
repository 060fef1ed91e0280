"""One run of a CLI, kept as three files so that it can be replayed with no CLI.

SCENARIO.raw.jsonl      what the CLI printed
SCENARIO.meta.json      what it was asked, how it exited, and where the fixture comes from
SCENARIO.events.jsonl   the events that its adapter produces, without times
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from agentrun._base.text import MIB, read_json, read_text
from agentrun.errors import Rejected, nearest
from agentrun.events import json_line
from agentrun.loading.typecheck import check
from agentrun.plugin import Json

FORMAT = 1
#: The working directory and the private HOME in every fixture.
CWD, HOME = "/project", "/home/agent"
MAX_BYTES = 64 * MIB
_NOT_META = ("scenario", "lines", "events")
#: The fields of `end` that an older fixture lacks, with the values that a replay gives them.
_NEWER_END_FIELDS = {"model_receipt_detail": ""}


@dataclass(frozen=True, kw_only=True)
class Fixture:
    scenario: str
    #: `constructed`: written from a description of the format, and not printed by the CLI.
    origin: Literal["recorded", "constructed"]
    #: The CLI's release, or what a constructed fixture was written from.
    source: str = ""
    prompt: str = "Do the task."
    model: str | None = None
    args: tuple[str, ...] = ()
    #: The session that was resumed, and the running total that the CLI had reported for it.
    resume: str | None = None
    running_total: Mapping[str, float | None] = field(default_factory=dict)
    #: The steps of the scripted model.
    script: tuple[Json, ...] = ()
    exit_code: int = 0
    stderr: str = ""
    #: How the recorded run ended. This can differ from the adapter's own verdict.
    status: str | None = None
    failure: str | None = None
    lines: Sequence[str] = ()
    events: Sequence[Json] = ()

    @classmethod
    def load(cls, folder: str | os.PathLike[str], scenario: str) -> Self:
        """The events file may be missing, as it is before a first `save`."""
        raw, meta, events = _paths(folder, scenario)
        metadata = read_json(str(meta), "the fixture")
        if not isinstance(metadata, dict) or metadata.pop("format", FORMAT) != FORMAT:
            raise Rejected(f"{meta} is not an object of format {FORMAT}; record it again")
        known = [each.name for each in fields(cls) if each.name not in _NOT_META]
        for key in metadata.keys() - known:
            raise Rejected(f"{meta}: unknown key {key!r}{nearest(key, known)}; remove it")
        try:
            expected = list(map(json.loads, _lines(events))) if events.exists() else []
        except ValueError as error:
            raise Rejected(f"a line of {events} is not JSON ({error})") from None
        for event in expected:
            if isinstance(event, dict) and event.get("type") == "end":
                event.update({k: v for k, v in _NEWER_END_FIELDS.items() if k not in event})
        try:
            fixture = cls(scenario=scenario, lines=_lines(raw), events=expected, **metadata)
            check(fixture, cls, "a Fixture")
        except TypeError as error:
            raise Rejected(f"{meta}: {error}") from None
        return fixture

    def save(self, folder: str | os.PathLike[str]) -> None:
        metadata = {
            name: value
            for name, value in vars(self).items()
            if name not in _NOT_META and (value or name == "exit_code")
        }
        meta = json.dumps({"format": FORMAT, **metadata}, indent=2, ensure_ascii=False)
        contents = (self.lines, [meta], map(json_line, self.events))
        os.makedirs(folder, exist_ok=True)
        for path, lines in zip(_paths(folder, self.scenario), contents, strict=True):
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    @property
    def messages(self) -> list[Any]:
        """The lines that are JSON, parsed."""
        found = []
        for line in self.lines:
            with suppress(ValueError):
                found.append(json.loads(line, strict=False))
        return found


def fixtures_in(folder: str | os.PathLike[str]) -> list[Fixture]:
    names = (path.name.removesuffix(".raw.jsonl") for path in Path(folder).glob("*.raw.jsonl"))
    return [Fixture.load(folder, name) for name in sorted(names)]


def _paths(folder: str | os.PathLike[str], scenario: str) -> list[Path]:
    return [Path(folder, f"{scenario}.{end}") for end in ("raw.jsonl", "meta.json", "events.jsonl")]


def _lines(path: Path) -> list[str]:
    lines = read_text(str(path), "the fixture", MAX_BYTES).split("\n")
    return [line.removesuffix("\r") for line in lines if line.strip()]
