"""Recognises the common kinds of tool call, whatever a CLI names them."""

import json
import re
import shlex

from agentrun._base.sanitize import shortened
from agentrun.plugin import text

#: Tool names, in lower case.
SHELLS = ("bash", "exec_command", "shell_command", "shell", "run_shell_command")
WRITERS = ("write", "write_file", "writefile", "create")
SUBAGENTS = ("agent", "task", "subagent", "invoke_agent")
STARTS_SUBAGENT = (*SUBAGENTS, "subagent_fork", "spawn_agent")
PATH_KEYS = ("file_path", "filePath", "path")
SUMMARY_LENGTH = 120
#: How a tool says that its command goes on, in a session that the model can poll.
RUNNING = r"(?m)^Process running with session ID (\d{1,18})$"

_COMMAND_TOOLS = (*SHELLS, "local_shell", "command_execution", "run_command", "execute")
_COMMAND_KEYS = ("command", "cmd", "CommandLine")
_SUBJECT_KEYS = ("pattern", "url", "query", *PATH_KEYS, "description", "prompt", "message")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "audio", "input_file", "document")
_COMMAND_IN_CODE = r"""\bcmd"?: ?(["'`])((?:\\.|(?!\1)[^\\]){1,300})"""
_PATCHED_FILE = r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)"
#: The forms in which CLIs tell the model how a command exited, before or after its output.
_EXIT_BEFORE = (
    r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:?) (-?\d{1,9})$"
    r'|Script completed\n(?:Wall time.*\n)?Output:\s*\{[^{}\n]*?"exit_code":(-?\d{1,9}),'
)
_EXIT_AFTER = (
    r"(?:^Exit Code: |^\[exit code: |^Command (?:exited with|failed with exit) code:? "
    r"|^<.* with exit code )(-?\d{1,9})\b"
)


def command_of(name: str, input: object) -> str | None:
    """The whole shell command, if the call is one."""
    if name.lower() not in _COMMAND_TOOLS or not isinstance(input, dict):
        return None
    match next((input[key] for key in _COMMAND_KEYS if key in input), None):
        case str(command) | ["bash" | "sh", "-c" | "-lc", str(command)]:
            return command
        case list(words) if all(isinstance(word, str) for word in words):
            return shlex.join(words)
    return None


def summary_of(name: str, input: object, cwd: str) -> str:
    """One line about a call, such as `Bash: make test`. `input` must be redacted already."""
    subject = command_of(name, input) or next(
        filter(None, (text(input, key) for key in _SUBJECT_KEYS)), None
    )
    if subject is None:
        source = text(input) or text(input, "input") or text(input, "patchText") or ""
        files = ", ".join(re.findall(_PATCHED_FILE, source))
        subject = _command_in_code(source) or files or re.sub(r"\A//.*\n", "", source)
    lines = subject.lstrip()[: len(cwd) + 2 * SUMMARY_LENGTH].splitlines()
    line = lines[0].rstrip().removeprefix(f"{cwd}/") if lines else ""
    return shortened(f"{name}: {line}" if line else name, SUMMARY_LENGTH)


def _command_in_code(source: str) -> str | None:
    """The start of the first command in JavaScript, from which some models call their tools."""
    if not (found := re.search(_COMMAND_IN_CODE, source)):
        return None
    return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], found[2])


def command_key(name: str, input: object) -> str:
    """The first letters and digits of a command, which no quoting changes. Empty for no command."""
    command = command_of(name, input) or _command_in_code(text(input) or "") or ""
    bare = re.sub(r"\A\S*sh -l?c ", "", command[:300]).strip().partition("\n")[0]
    return re.sub(r"\W", "", bare)[:40]


def command_failed(name: str, output: str) -> bool | None:
    """Whether a command's exit code is not 0, if the CLI has put it into the tool's output."""
    if name.lower() not in (*_COMMAND_TOOLS, "exec", "write_stdin"):
        return None
    if before := re.match(_EXIT_BEFORE, output[:300], re.MULTILINE):
        return int(before[1] or before[2]) != 0
    after = re.findall(_EXIT_AFTER, output[-200:], re.MULTILINE)
    return int(after[-1]) != 0 if after else None


def split_reminders(output: str) -> tuple[str, str]:
    """Separate a tool's output from the notes for the model that a CLI has appended to it."""
    end = len(output)
    while output.endswith(("</system-reminder>", "</system-reminder>\n"), 0, end):
        if (start := output.rfind("\n\n<system-reminder>", 0, end)) < 0:
            break
        end = start
    return output[:end], output[end:].strip()


def output_text(content: object, depth: int = 4) -> str | None:
    """A tool's output as text. Content blocks are joined, and any other value becomes JSON."""
    match content:
        case None | str():
            return content
        case {"type": "content", "content": inner} if depth:
            return output_text(inner, depth - 1)
        case {"type": str(), "text": str(said)}:
            return said
        case {"type": str(kind)} if kind in _MEDIA:
            return f"[{kind}]"
        case list(blocks) if depth and all(text(block, "type") for block in blocks):
            return "\n".join(output_text(block, depth - 1) or "" for block in blocks)
    try:
        return json.dumps(content, ensure_ascii=False, default=str)
    except (ValueError, TypeError, RecursionError):
        return "[not JSON, or nested too deeply]"
