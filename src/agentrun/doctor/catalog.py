"""Loads every installed runtime plugin. A broken or shadowed one is listed with its error."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace

from agentrun.errors import Rejected
from agentrun.install import discovery
from agentrun.loading.runtimes import load_entry
from agentrun.plugin import Runtime


@dataclass(frozen=True)
class Plugin:
    name: str
    #: The distribution that ships it.
    source: str
    aliases: tuple[str, ...] = ()
    #: None if it cannot be used, and `error` then says why.
    runtime: Runtime | None = None
    error: str | None = None


def plugins() -> list[Plugin]:
    found: list[Plugin] = []
    names: dict[tuple[str, str], list[discovery.EntryPoint]] = {}
    for entry in discovery.entries(discovery.RUNTIMES):
        if error := _shadowed(entry):
            found.append(Plugin(entry.name, entry.source, error=error))
        else:
            names.setdefault((entry.source, entry.target), []).append(entry)
    found += map(_load, names.values())
    return sorted(found, key=lambda plugin: (plugin.name, plugin.runtime is None))


def plugin_named(name: str) -> Plugin:
    """Load one plugin. Raises `Rejected` if none has that name."""
    return _load([discovery.find(discovery.RUNTIMES, name, "runtime")])


def _shadowed(entry: discovery.EntryPoint) -> str | None:
    try:
        used = discovery.find(discovery.RUNTIMES, entry.name, "runtime")
    except Rejected as error:
        return str(error)
    if used == entry:
        return None
    return (
        f"the plugin {entry.name!r} of {entry.source} is not used, since {used.source} has that "
        "name; rename or uninstall it"
    )


def _load(entries: list[discovery.EntryPoint]) -> Plugin:
    """Load one plugin from its entry points: its name and its aliases."""
    names = [entry.name for entry in entries]
    plugin = Plugin(names[0], entries[0].source, tuple(names[1:]))
    try:
        with redirect_stdout(sys.stderr):  # what a plugin prints must not corrupt our JSON
            runtime = load_entry(entries[0])
    except Rejected as error:
        return replace(plugin, error=str(error))
    name = runtime.name if runtime.name in names else names[0]
    return Plugin(name, plugin.source, tuple(n for n in names if n != name), runtime)
