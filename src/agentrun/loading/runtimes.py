"""Loads a runtime by name, validates what it declares, and checks that it supports a request."""

import re
from collections.abc import Iterable

from agentrun.errors import Rejected
from agentrun.install import discovery
from agentrun.loading import loader
from agentrun.loading.typecheck import check
from agentrun.options.values import OPTIONS, Options
from agentrun.plugin import API_VERSION, Launch, Runtime


def load_runtime(name: str) -> Runtime:
    return load_entry(discovery.find(discovery.RUNTIMES, name, "runtime"))


def load_entry(entry: discovery.EntryPoint) -> Runtime:
    runtime = loader.load(entry, "agentrun_runtime", Runtime)
    if type(runtime.api_version) is int and runtime.api_version > API_VERSION:
        raise Rejected(
            f"the plugin {entry.name!r} of {entry.source} needs plugin API {runtime.api_version}, "
            f"and this agentrun has {API_VERSION}; upgrade agentrun",
            failure="incompatible",
        )
    try:
        check_declaration(runtime)
    except (TypeError, ValueError) as error:
        raise loader.broken(entry, str(error)) from None
    # Events and saved sessions use this name, so it must be one of the plugin's own.
    name = runtime.name
    if name != entry.name and entry._replace(name=name) != _entry_named(name):
        raise loader.broken(entry, f"it calls itself {name!r}, which is not a name of its own")
    return runtime


def _entry_named(name: str) -> discovery.EntryPoint | None:
    try:
        return discovery.find(discovery.RUNTIMES, name, "runtime")
    except Rejected:
        return None


def check_declaration(runtime: Runtime) -> None:
    """Raises `TypeError` or `ValueError`."""
    check(runtime, Runtime, "a Runtime")
    if not re.fullmatch(r"\w[\w.-]*", runtime.name):
        raise ValueError(f"its name {runtime.name!r} is not letters, digits, and - . _")
    for service in runtime.services:
        if not service.keys or not re.match("https?://", service.base_url):
            raise ValueError(f"its service {service.name} needs a key and an http(s) base URL")
    _check_in_home(runtime.session_paths)


def check_launch(launch: Launch) -> None:
    """Raises `TypeError` or `ValueError`."""
    check(launch, Launch, "a Launch")
    _check_in_home(launch.files)
    if "\0" in "".join((*launch.args, *launch.env, *launch.env.values(), *launch.files)):
        raise ValueError("an argument, variable or file name contains NUL")
    if any(not name or "=" in name for name in launch.env):
        raise ValueError("a variable's name is empty or contains =")


def _check_in_home(paths: Iterable[str]) -> None:
    for path in paths:
        if path[:1] in ("", "/") or ".." in path.split("/"):
            raise ValueError(f"its file {path!r} is not in the private HOME")


def check_options(runtime: Runtime, options: Options) -> None:
    """Reject an option that the runtime does not support."""
    for name, value in options.given.items():
        option, is_default = OPTIONS[name], name in ("model", "effort") and value == "auto"
        if value and not is_default and option.needs_support not in ("", *runtime.options):
            raise Rejected(
                f"{runtime.name} does not support {option.flag}",
                fix="drop it, or choose a runtime that does (`agentrun runtimes`)",
                failure="incompatible",
                option=name,
            )
