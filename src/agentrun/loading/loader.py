"""Loads one plugin. Each has its own manager, so a broken one affects no other."""

import importlib
from functools import reduce
from typing import TypeVar

import pluggy

from agentrun.errors import Rejected
from agentrun.install.discovery import EntryPoint
from agentrun.plugin.hooks import Hooks

_T = TypeVar("_T")


def new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("agentrun")
    manager.add_hookspecs(Hooks)
    return manager


def import_plugin(entry: EntryPoint) -> object:
    module, _, attribute = entry.target.partition(":")
    return reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))


def load(entry: EntryPoint, hook: str, expected: type[_T], **arguments: object) -> _T:
    """Import the plugin, and return the result of its `hook`."""
    try:
        manager = new_manager()
        manager.register(import_plugin(entry), entry.name)
        manager.check_pending()
        described = getattr(manager.hook, hook)(**arguments)
    except (Exception, SystemExit) as error:
        raise broken(entry, f"{type(error).__name__}: {error}") from error
    if not isinstance(described, expected):
        raise broken(entry, f"its {hook} hook returns no {expected.__name__}")
    return described


def broken(entry: EntryPoint, cause: str) -> Rejected:
    message = f"the plugin {entry.name!r} of {entry.source} is broken ({cause})"
    return Rejected(message, fix="update or uninstall it", failure="incompatible")
