"""Loads one plugin. Each has a manager to itself, so a broken one breaks no other."""

import importlib
from functools import reduce
from typing import TypeVar

import pluggy

from agentrun.errors import Rejected
from agentrun.install.discovery import EntryPoint
from agentrun.plugin.hooks import Hooks

_T = TypeVar("_T")


def load(entry: EntryPoint, hook: str, expected: type[_T]) -> _T:
    """Import the entry's module and return what its `hook` describes."""
    try:
        module, _, attribute = entry.target.partition(":")
        plugin = reduce(
            getattr, filter(None, attribute.split(".")), importlib.import_module(module)
        )
        manager = pluggy.PluginManager("agentrun")
        manager.add_hookspecs(Hooks)
        manager.register(plugin, entry.name)
        manager.check_pending()
        described = getattr(manager.hook, hook)()
    except (Exception, SystemExit) as error:
        raise broken(entry, f"{type(error).__name__}: {error}") from error
    if not isinstance(described, expected):
        raise broken(entry, f"its {hook} hook returns no {expected.__name__}")
    return described


def broken(entry: EntryPoint, cause: str) -> Rejected:
    return Rejected(
        f"the plugin {entry.name!r} of {entry.source} is broken ({cause}); update or uninstall it",
        failure="incompatible",
    )
