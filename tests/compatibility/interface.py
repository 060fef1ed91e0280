"""Describes agentrun's public interface as JSON: flags, Python names, hooks and event fields.

`python tests/compatibility/interface.py > fixtures/interface/COMMIT.json` records a release.
"""

import dataclasses
import importlib
import inspect
import json
from importlib import metadata

MODULES = (
    "agentrun",
    "agentrun.events",
    "agentrun.work",
    "agentrun.plugin",
    "agentrun.plugin.provider",
    "agentrun.plugin.login",
    "agentrun.testing",
    "agentrun.testing.provider",
    "agentrun.testing.model_server",
    "agentrun_acp",
)


def describe():
    from agentrun import events
    from agentrun.cli.main import COMMANDS
    from agentrun.plugin.hooks import Hooks

    flags = {}
    for name in ("run", *COMMANDS):
        flags |= _flags(name, importlib.import_module(f"agentrun.cli.commands.{name}").parser())
    names = {}
    for module in map(importlib.import_module, MODULES):
        for name in _public_names(module):
            names |= _members(f"{module.__name__}.{name}", getattr(module, name))
    kinds = [kind for kind in vars(events).values() if _is_event(kind, events.Event)]
    kinds.append(importlib.import_module("agentrun").Receipt)
    points = metadata.distribution("agentrun").entry_points
    return {
        "flags": flags,
        "python": names,
        "hooks": {n: _parameters(hook) for n, hook in vars(Hooks).items() if n[0] != "_"},
        "events": {kind.type: [each.name for each in dataclasses.fields(kind)] for kind in kinds},
        "entry_points": {g: sorted(points.select(group=g).names) for g in sorted(points.groups)},
    }


def _is_event(kind, base):
    return isinstance(kind, type) and issubclass(kind, base) and kind is not base


def _flags(command, parser):
    """Each flag, followed by `=` if it takes a value."""
    actions = parser._option_string_actions.items()
    found = {command: sorted(flag + "=" * (action.nargs != 0) for flag, action in actions)}
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, child in action.choices.items():
                found |= _flags(f"{command} {name}", child)
    return found


def _public_names(module):
    """`__all__`, or else the names that the module defines itself."""
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    return sorted(
        name
        for name, value in vars(module).items()
        if name[0] != "_" and not inspect.ismodule(value)
        if getattr(value, "__module__", None) == module.__name__
        or f"\n{name} = " in inspect.getsource(module)
    )


def _members(path, value):
    """The parameters of a function, or of a class and each of its methods. Otherwise empty."""
    if not isinstance(value, type):
        return {path: _parameters(value) if inspect.isfunction(value) else []}
    if hasattr(value, "__optional_keys__"):
        return {path: [f"{key}=" for key in ["*", *sorted(value.__optional_keys__)]]}
    found = {path: _parameters(value)}
    for name in dir(value):
        if name[0] != "_" and not hasattr(Exception, name) and not hasattr(tuple, name):
            member = getattr(value, name)
            found[f"{path}.{name}"] = _parameters(member) if inspect.isroutine(member) else []
    return found


def _parameters(function):
    """Names in order, followed by `=` if optional. Those after `*=` are keyword-only."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    described = []
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and "*=" not in described:
            described.append("*=")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        optional = stars or each.default is not each.empty
        described.append(stars + each.name + "=" * bool(optional))
    return described


if __name__ == "__main__":
    sections = (
        f' "{section}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n }"
        for section, entries in describe().items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
