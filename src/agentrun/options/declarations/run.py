"""What an agent is given, how far it may go, and what is printed."""

from agentrun.options import types
from agentrun.options.spec import AGENTS, PROMPTED, SANDBOXED, Option, OptionGroup
from agentrun.options.types import choice, integer, list_of


class TaskOptions(OptionGroup, title="task", commands=AGENTS):
    cwd = Option(
        types.FOLDER.with_default("."),
        "the working directory",
        commands=("run", "exec"),
        setting="none",
        instead="name the repository with --repo",
    )
    image = Option(
        list_of(types.FILE),
        "attach a PNG, JPEG, GIF or WebP image",
        commands=PROMPTED,
        setting="none",
        needs_support=True,
        shipped=True,
        resumed=False,
    )
    append_system_prompt = Option(
        types.TEXT, "add to the CLI's system prompt", in_project="safe", needs_support=True
    )
    repo_instructions = Option(
        types.SWITCH,
        "let the CLI read AGENTS.md and the like, and the repository's skills",
        in_project="safe",
        needs_support=True,
    )
    no_subagents = Option(types.SWITCH, "remove the CLI's subagent tools", needs_support=True)
    mcp_config = Option(
        types.JSON_OR_FILE,
        'MCP servers, as {"mcpServers": {...}}',
        sensitive=True,
        needs_support=True,
    )
    output_schema = Option(
        types.JSON_OR_FILE,
        "a JSON Schema that the answer must match",
        commands=PROMPTED,
        needs_support=True,
        shipped=True,
    )
    session_dir = Option(types.FOLDER, "save the session here", needs_support="resume")
    resume = Option(
        types.NAME,
        "continue a saved session",
        metavar="ID",
        commands=("run",),
        setting="none",
        instead="use --repair to continue an attempt",
        needs_support=True,
        resumed=False,
    )
    args = Option(list_of(types.ARGUMENT), "arguments for the CLI itself", flag="--")


class LimitOptions(OptionGroup, title="limits", commands=AGENTS):
    timeout = Option(types.SECONDS, "stop after this long", commands=SANDBOXED)
    idle_timeout = Option(types.SECONDS, "stop when nothing happens for this long")
    max_turns = Option(integer(), "limit the main agent's model calls", needs_gateway=True)
    max_tokens = Option(integer(), "limit the tokens of all calls", needs_gateway=True)
    max_cost = Option(types.DOLLARS, "limit the cost of all calls", needs_gateway=True)
    max_memory = Option(
        types.SIZE, "stop when its processes use more memory, such as 4G", commands=SANDBOXED
    )
    max_processes = Option(
        integer(1, 4_000_000), "stop when it needs more processes and threads", commands=SANDBOXED
    )
    price = Option(list_of(types.PRICE), "a model's dollars per million tokens, cache last")
    expect_model = Option(
        list_of(types.NAME),
        "the model that must answer; anything else is a mismatch",
        metavar="GLOB",
        needs_gateway=True,
    )
    retry_for = Option(
        types.number(0, 86_400).with_default(240.0),
        "wait this long for a model service that is overloaded or down",
        needs_gateway=True,
    )
    stall_timeout = Option(
        types.SECONDS.with_default(300.0),
        "retry a model call that is silent for this long",
        needs_gateway=True,
    )


class DebugOptions(OptionGroup, title="output", commands=SANDBOXED):
    raw = Option(
        types.FILE,
        "save each line that the CLI prints",
        commands=("run",),
        setting="none",
        instead="each attempt's raw output is saved in its folder",
        resumed=False,
    )
    debug = Option(types.SWITCH, "explain on stderr, and keep the temp dirs", resumed=False)


class FormatOptions(OptionGroup, title="output", commands=PROMPTED, level="command"):
    format = Option(
        choice("rich", "text", "jsonl"), "default: rich on a terminal, else jsonl", resumed=False
    )


class LedgerOptions(
    OptionGroup, title="ledger", commands=("delegate",), level="command", setting="none"
):
    work = Option(
        types.NAME, "record it in this Work", metavar="ID", commands=PROMPTED, resumed=False
    )
    key = Option(
        types.ARGUMENT,
        "the same key again gives the same receipt, and starts nothing",
        metavar="KEY",
        instead="the batch gives each task a key",
    )
    rerun = Option(
        types.SWITCH,
        "with --key: start again if it was interrupted",
        instead="the batch runs interrupted tasks again by itself",
    )
