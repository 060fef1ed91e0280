"""What a command can reach: files, hosts and variables."""

from agentrun.options import types
from agentrun.options.spec import SANDBOXED, Option, OptionGroup
from agentrun.options.types import choice, list_of


class SandboxOptions(OptionGroup, title="sandbox", commands=SANDBOXED):
    sandbox = Option(
        choice("on", "relax", "off").with_default("on"),
        "relax runs without a sandbox where none can start",
    )
    allow_write = Option(list_of(types.PATH), "make this writable too")
    allow_read = Option(list_of(types.PATH), "make a hidden or denied path readable")
    # A flag must not lift, by accident, what the config file protects.
    deny_read = Option(
        list_of(types.PATH), "make this unreadable; it may have * and **", merge="extend"
    )
    no_default_deny_read = Option(types.SWITCH, "leave ~/.ssh and the like readable")
    strict_read = Option(
        types.SWITCH, "show only the system, toolchains, the project and what is allowed"
    )


class NetworkOptions(OptionGroup, title="network", commands=SANDBOXED):
    network = Option(
        choice("none", "full", "custom"),
        "none (default) reaches the model only",
        clears={"allow_host": lambda mode, _: mode == "none"},
    )
    allow_host = Option(
        list_of(types.NAME),
        "a name, an address, *.domain, or a preset such as @pypi or @npm",
        metavar="HOST[:PORT]",
        clears={"network": lambda hosts, mode: hosts and mode == "none"},
    )


class EnvironmentOptions(OptionGroup, title="environment", commands=SANDBOXED):
    path = Option(list_of(types.FOLDER), "put this first on the agent's PATH")
    env = Option(
        types.VARIABLES, "set a variable, or copy yours", merge="extend_in_tasks", sensitive=True
    )
    # An env file can choose a model server, and trust in a project file would not cover its text.
    env_file = Option(
        list_of(types.FILE),
        "set the variables in this file",
        in_project="never",
        merge="extend_in_tasks",
    )
    inherit_env = Option(types.SWITCH, "pass all your variables except model keys")
    config = Option(types.FILE, "read the settings from this file", setting="none")
