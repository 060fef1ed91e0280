"""The last real probe of each profile. A profile that was never probed shows NOT_RUN."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locations import state_dir
from agentrun.delegation.task import JsonRecord
from agentrun.errors import Rejected
from agentrun.install import discovery
from agentrun.loading.runtimes import load_entry, load_runtime
from agentrun.options.settings import Settings
from agentrun.plugin import Runtime

FOLDER = "probes"
NOT_RUN = "NOT_RUN"


@dataclass(frozen=True, kw_only=True)
class ProbeRow(JsonRecord):
    profile: str
    #: `real` or `scripted`.
    probe: str = NOT_RUN
    model_receipt: str = NOT_RUN
    transport: str = NOT_RUN
    changed_paths: str = NOT_RUN
    retention: str = NOT_RUN
    canonical_checkout: str = NOT_RUN
    #: `PASS`, `unavailable` or `failed`.
    conclusion: str = NOT_RUN
    reason: str | None = None
    receipt: str | None = None
    time: str | None = None


def table(environ: Mapping[str, str]) -> list[ProbeRow]:
    """A row for each runtime, and for each other profile that has been probed."""
    rows = {label: ProbeRow(profile=label) for label in runtimes()}
    for note in Path(state_dir(environ), FOLDER).glob("*.json"):
        with contextlib.suppress(OSError, ValueError):
            row = ProbeRow.from_dict(read_note(note))
            rows[row.profile] = row
    return [rows[label] for label in sorted(rows)]


def save(row: ProbeRow, environ: Mapping[str, str]) -> None:
    write_note(file_of(row.profile, environ), row.to_dict())


def file_of(label: str, environ: Mapping[str, str]) -> Path:
    return Path(state_dir(environ), FOLDER, f"{quote(label, safe='')[:200]}.json")


def runtimes() -> dict[str, Runtime]:
    """The runtimes that have their own CLI, each under its shortest alias that is a prefix."""
    entries, found = discovery.entries(discovery.RUNTIMES), {}
    for target in dict.fromkeys(entry.target for entry in entries):
        own = [entry for entry in entries if entry.target == target]
        with contextlib.suppress(Rejected):  # `agentrun runtimes` reports a broken plugin
            if (runtime := load_entry(own[0])).executable:
                names = [entry.name for entry in own if runtime.name.startswith(entry.name)]
                found[min(names, key=len, default=own[0].name)] = runtime
    return found


def label_of(name: str, settings: Settings) -> str:
    """The row of a profile or runtime. Aliases share one. Raises `Rejected` for an unknown name."""
    runtime = load_runtime(settings.profile(name).runtime)
    if name not in (entry.name for entry in discovery.entries(discovery.RUNTIMES)):
        return name
    own = load_runtime(name).name if name in settings.profiles else runtime.name
    return next((label for label, each in runtimes().items() if each.name == own), name)
