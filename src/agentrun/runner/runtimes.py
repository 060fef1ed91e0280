"""Loads a runtime by name, and checks that it can do what a request asks."""

from typing import get_args

from agentrun.errors import Rejected
from agentrun.plugin import API_VERSION, Option, Runtime, discovery, host
from agentrun.request import OPTIONS, Request


def load_runtime(name: str) -> Runtime:
    return load_entry(discovery.find(discovery.RUNTIMES, name, "runtime"))


def load_entry(entry: discovery.Entry) -> Runtime:
    runtime = host.load(entry, "agentrun_runtime", Runtime)
    if runtime.api_version > API_VERSION:
        raise Rejected(
            f"the plugin {entry.name!r} of {entry.source} needs plugin API {runtime.api_version}, "
            f"and this agentrun has {API_VERSION}; upgrade agentrun",
            failure="incompatible",
        )
    return runtime


def check_options(runtime: Runtime, request: Request) -> None:
    asked = {name for name, value in request.given.items() if value and value != "auto"}
    needs = {name: name for name in get_args(Option)} | {"session_dir": "resume"}
    for name, option in needs.items():
        if name in asked and option not in runtime.options:
            raise Rejected(
                f"{runtime.name} cannot honour {OPTIONS[name].flag}; drop it, or choose a runtime "
                "that can (`agentrun runtimes`)",
                failure="incompatible",
            )
