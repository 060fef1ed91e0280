"""Converts a transcript to a script, with which the scripted model plays the run again.

Commands, new files and subagents become steps that every CLI can run. Any other call keeps its
tool's name and input, so it needs the same CLI.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.plugin import text
from agentrun.transcript.steps import Step, Subagent, ToolUse, Transcript
from agentrun.transcript.tools import PATH_KEYS, RUNNING, SHELLS, WRITERS, command_of

Json = dict[str, Any]

#: The scripted model makes these calls by itself, where a step needs them.
_IMPLIED = ("tool_search", "wait_agent", "close_agent", "complete_task", "StructuredOutput")
_FOLDER_KEYS = ("workdir", "dir_path", "directory", "cwd")
#: With one of these, a command does more than run and wait.
_MODE_KEYS = ("run_in_background", "is_background", "background", "detach", "tty", "env")
_MARK = re.compile(r"\s*\[script step [\d.]+\]$")


def to_script(transcript: Transcript) -> Json:
    header = transcript.header
    steps = _steps(transcript.steps, header.cwd)
    names_cwd = json_line(header.cwd)[1:-1] in json_line(steps)
    return ({"cwd": header.cwd} if names_cwd else {}) | {"steps": steps}


def script_text(script: Json) -> str:
    """The script as JSON, with one line for each of the main agent's steps."""
    start = json_line({**script, "steps": []}).removesuffix("]}")
    return start + ",".join(f"\n  {json_line(step)}" for step in script["steps"]) + "\n]}\n"


def _steps(steps: Sequence[Step], cwd: str) -> list[Json]:
    answers = [step for step in steps if step.kind == "answer"]
    sides = [step for step in steps if step.kind == "side"]  # all, for an agent with no tools
    # The tools of an answer that broke off have not run, unless they have a result.
    calls = [
        (tool, step.subagents)
        for step in answers
        for tool in step.tools
        if tool.ended or not (step.call and step.call.failure)
    ]
    waited = _sessions_waited_for([tool for tool, _ in calls])
    converted = [each for tool, subagents in calls for each in _of(tool, subagents, cwd, waited)]
    # Only the last answer is kept, since `say` ends the turn.
    said = next(filter(None, map(_final_answer, reversed(answers or sides))), None)
    return [*converted, {"say": said or "Done."}]


def _of(tool: ToolUse, subagents: Sequence[Subagent], cwd: str, waited: set[str]) -> Iterator[Json]:
    input, name = tool.input, tool.name.lower()
    if subagent := next((each for each in subagents if each.tool == tool.id), None):
        task = text(input, "prompt") or text(input, "message") or subagent.description
        steps = _steps(subagent.steps, cwd)
        yield {"subagent": _MARK.sub("", task).strip() or "Do your task.", "steps": steps}
    elif tool.name in _IMPLIED or _polled_session(tool) in waited:
        pass
    elif not (name.strip() and name.isprintable()):
        cause = f"{tool.name!r:.60} is not the name of a tool"
        raise Rejected(f"{cause}, so this run cannot be made into a script")
    elif not isinstance(input, dict | str):
        cause = f"the CLI did not report the input of its tool {tool.name!r:.60}"
        raise Rejected(f"{cause}, so this run cannot be made into a script")
    elif command := _plain_command(tool, cwd, waited):
        yield {"run": command}
    elif name in WRITERS and not tool.error and (write := _plain_write(input)):
        yield write
    else:
        yield {"tool": tool.name, "input": input}


def _plain_command(tool: ToolUse, cwd: str, waited: set[str]) -> str | None:
    """The command, if it ran in the working directory and the agent waited for its end."""
    input, command = tool.input, command_of(tool.name, tool.input)
    if not (command and command.strip() and tool.name.lower() in SHELLS):
        return None
    elsewhere = any(input.get(key) not in (None, "", ".", cwd) for key in _FOLDER_KEYS)
    special = any(map(input.get, _MODE_KEYS)) or input.get("mode") == "async"
    running = re.search(RUNNING, (tool.output or "").partition("\nOutput:")[0])
    return None if elsewhere or special or (running and running[1] not in waited) else command


def _plain_write(input: Json | str) -> Json | None:
    path = next(filter(None, (text(input, key) for key in PATH_KEYS)), "")
    contents = (text(input, key) for key in ("content", "file_text"))
    content = next((each for each in contents if each is not None), None)
    if content is None or not path.strip() or not path.isprintable():
        return None
    return None if text(input, "mode") == "append" else {"write": path, "content": content}


def _sessions_waited_for(tools: Sequence[ToolUse]) -> set[str]:
    """The sessions of long commands that the agent polled until they exited."""
    return {id for tool in tools if (id := _polled_session(tool)) and tool.error is not None}


def _polled_session(tool: ToolUse) -> str | None:
    match tool:
        case ToolUse(name="write_stdin", input={"session_id": id}) if not tool.input.get("chars"):
            return str(id)
    return None


def _final_answer(step: Step) -> str | None:
    for tool in step.tools:
        if tool.name == "StructuredOutput":
            return json.dumps(tool.input)
        if tool.name == "complete_task":
            return text(tool.input, "result") or text(tool.input, "result", "response")
    return None if step.tools or (step.call and step.call.failure) else step.text
