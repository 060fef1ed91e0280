"""Turns a step into calls of the tools that the CLI itself offers.

A step may take several calls, so each is a generator: it yields a call and is sent the result.
"""

import json
import posixpath
import re
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentrun.gateway.protocols.base import TOOL_SEARCH, ConversationItem, ToolCall, ToolSpec
from agentrun.gateway.scripted.steps import Action, RunCommand, Subagent, UseTool, Write
from agentrun.plugin import text
from agentrun.transcript.tools import PATH_KEYS, RUNNING, SHELLS, SUBAGENTS, WRITERS

Calls = Generator[ToolCall, ConversationItem, None]

_HOUR_MS = 3_600_000
_POLL_MS = 30_000
# The CLI's name for a general-purpose subagent, from the list in the tool's description.
_GENERAL_KIND = re.compile(r"^- (general-purpose|general|coder)\b", re.MULTILINE)
_WORKING_DIRECTORY = re.compile(r"^I'm currently working in the directory: (/.*)$", re.MULTILINE)

# A command that outlasts one wait leaves a session, which is polled to its end.
_RUN_IN_CODE = """\
let last = await tools.exec_command(%s);
let output = last.output;
while (last.session_id !== undefined && last.exit_code === undefined) {
  last = await tools.write_stdin({session_id: last.session_id, yield_time_ms: 30000});
  output += last.output;
}
text({exit_code: last.exit_code, output});
"""


class NoSuchTool(Exception):
    """The CLI offers no tool that can run the step."""


def working_directory(history: Sequence[ConversationItem]) -> str:
    """The folder that the CLI names in a prompt, or "". Such a CLI refuses relative paths."""
    found = (_WORKING_DIRECTORY.search(entry.text) for entry in history if entry.kind == "prompt")
    return next((match[1] for match in found if match), "")


def calls_for(step: Action, tools: Sequence[ToolSpec], mark: str, serial: int, cwd: str) -> Calls:
    """`mark` identifies a subagent's conversation. `serial` is unique in this conversation."""
    match step:
        case RunCommand():
            yield from _run(step.run, tools)
        case Write():
            yield from _write(replace(step, write=posixpath.join(cwd, step.write)), tools)
        case Subagent():
            yield from _delegate(step.subagent, mark, serial, tools)
        case UseTool():
            yield _use_tool(step, tools)


def last_call(answer: str, tools: Sequence[ToolSpec]) -> ToolCall | None:
    """The call that delivers the final answer, if the CLI expects it through a tool."""
    if tool := _find(tools, "complete_task"):
        nested = text(tool.schema, "properties", "result", "type") in ("object", "OBJECT")
        return ToolCall(tool, {"result": {"response": answer} if nested else answer})
    try:
        value = json.loads(answer)
    except (ValueError, RecursionError):
        return None
    tool = _find(tools, "structuredoutput")
    return ToolCall(tool, value) if tool and isinstance(value, dict) else None


def background_task(result: ConversationItem) -> str | None:
    """The id of a subagent started in the background. The CLI repeats the id when it ends."""
    found = re.fullmatch(r"started subagent (\S+)", result.text)
    return found[1] if found else None


def _run(command: str, tools: Sequence[ToolSpec]) -> Calls:
    if (shell := _find(tools, *SHELLS)) is None:
        arguments = json.dumps({"cmd": command, "yield_time_ms": _POLL_MS})
        yield _code(_RUN_IN_CODE % arguments, tools, "shell")
        return
    as_argv = text(shell.schema, "properties", "command", "type") in ("array", "ARRAY")
    value = ["bash", "-c", command] if as_argv else command
    key = _key(shell, "command", "cmd")
    result = yield _call(shell, {key: value}, "Run a scripted command", yield_time_ms=_POLL_MS)
    poll = _find(tools, "write_stdin")
    while poll and (running := re.search(RUNNING, result.text.partition("\nOutput:")[0])):
        result = yield ToolCall(poll, {"session_id": int(running[1]), "yield_time_ms": _POLL_MS})


def _write(step: Write, tools: Sequence[ToolSpec]) -> Calls:
    if writer := _find(tools, *WRITERS):
        content_key = _key(writer, "content", "file_text")
        values = {_key(writer, *PATH_KEYS): step.write, content_key: step.content}
        write = _call(writer, values, "Write a scripted file")
        result = yield write
        # Some CLIs replace a file only once it has been read.
        unread = result.error and re.search(r"\bread\b(?!-only)", result.text, re.IGNORECASE)
        if unread and (reader := _find(tools, "read", "read_file")):
            yield ToolCall(reader, {_key(reader, *PATH_KEYS): step.write})
            yield write
        return
    lines = step.content.removesuffix("\n").split("\n") if step.content else []
    added = "".join(f"+{line}\n" for line in lines)
    patch = f"*** Begin Patch\n*** Add File: {step.write}\n{added}*** End Patch\n"
    if patcher := _find(tools, "apply_patch"):
        key = _key(patcher, "input", "patchText", "patch")
        yield ToolCall(patcher, patch if patcher.freeform else {key: patch})
    else:
        yield _code(f"text(await tools.apply_patch({json.dumps(patch)}));", tools, "file")


def _delegate(prompt: str, mark: str, serial: int, tools: Sequence[ToolSpec]) -> Calls:
    task, title = f"{prompt}\n\n{mark}", prompt.strip().splitlines()[0][:60]
    if tool := _find(tools, *SUBAGENTS):
        general = _GENERAL_KIND.search(tool.description)
        kinds = {"subagent_type": general[1] if general else "general", "agent_name": "generalist"}
        kinds |= {"agent_type": "general-purpose", "name": f"task-{serial}"}
        needed = {key: kind for key, kind in kinds.items() if key in _required(tool)}
        yield _call(tool, {"prompt": task, **needed}, title, run_in_background=False)
        return
    spawn, wait = _find(tools, "spawn_agent"), _find(tools, "wait_agent")
    if not (spawn and wait):
        if TOOL_SEARCH not in tools:
            raise NoSuchTool("subagent")
        yield ToolCall(TOOL_SEARCH, {"query": "spawn_agent wait_agent"})
        return
    options = {"task_name": f"task_{serial}", "fork_turns": "none"}
    result = yield _call(spawn, {"message": task}, title, **options)
    if not _has(wait, "targets"):
        yield ToolCall(wait, {"timeout_ms": _HOUR_MS})
    elif spawned := re.search(r'"agent_id":\s*"([^"]+)"', result.text):
        yield ToolCall(wait, {"timeout_ms": _HOUR_MS, "targets": [spawned[1]]})


def _use_tool(step: UseTool, tools: Sequence[ToolSpec]) -> ToolCall:
    for tool in tools:
        if step.tool in (tool.name, f"{tool.namespace}__{tool.name}"):
            return ToolCall(tool, step.input)
    if TOOL_SEARCH in tools:
        return ToolCall(TOOL_SEARCH, {"query": step.tool.replace("_", " ")})
    if _code_tool(tools):
        name, arguments = json.dumps(step.tool), json.dumps(step.input)
        return _code(f"text(await tools[{name}]({arguments}));", tools, step.tool)
    # A CLI may have tools that it does not list. Otherwise it reports its own error.
    return ToolCall(ToolSpec(step.tool), step.input)


def _code_tool(tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """In code mode the model has one tool, which runs JavaScript that calls the others."""
    return next((tool for tool in tools if tool.name == "exec" and tool.freeform), None)


def _code(source: str, tools: Sequence[ToolSpec], purpose: str) -> ToolCall:
    if (tool := _code_tool(tools)) is None:
        raise NoSuchTool(purpose)
    return ToolCall(tool, f'// @exec: {{"yield_time_ms": {24 * _HOUR_MS}}}\n{source}')


def _find(tools: Sequence[ToolSpec], *names: str) -> ToolSpec | None:
    return next((tool for name in names for tool in tools if tool.name.lower() == name), None)


def _call(
    tool: ToolSpec, values: Mapping[str, Any], description: str, **optional: object
) -> ToolCall:
    """Build a call. Optional arguments that the tool does not accept are left out."""
    extra = {key: value for key, value in optional.items() if _has(tool, key)}
    if "description" in _required(tool):
        extra["description"] = description
    return ToolCall(tool, {**values, **extra})


def _key(tool: ToolSpec, *spellings: str) -> str:
    return next((key for key in spellings if _has(tool, key)), spellings[0])


def _has(tool: ToolSpec, key: str) -> bool:
    properties = tool.schema.get("properties")
    return isinstance(properties, dict) and key in properties


def _required(tool: ToolSpec) -> list[object]:
    required = tool.schema.get("required")
    return required if isinstance(required, list) else []
