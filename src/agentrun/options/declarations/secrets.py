"""Secrets that a command can use and cannot read."""

from agentrun.options import types
from agentrun.options.spec import AGENTS, SANDBOXED, Option, OptionGroup


class SecretOptions(OptionGroup, title="secrets", commands=SANDBOXED):
    # A flag must not lift, by accident, what the config file protects.
    secret = Option(
        types.list_of(types.NAME),
        "allow HOST, and send it your variable; the agent gets a placeholder",
        metavar="NAME@HOST[:PORT]",
        merge="extend",
        clears={"network": lambda secrets, mode: secrets and mode == "none"},
    )
    expose_mcp_headers = Option(
        types.SWITCH, "give the agent the real headers of MCP servers", commands=AGENTS
    )
