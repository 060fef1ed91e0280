"""A fake `claude` as a shell script, for faults that a real CLI cannot be made to show."""

import json
import shlex

INIT = {"type": "system", "subtype": "init", "session_id": "fake-session"}
RUN = ("claude-code", "--script", "demo", "--prompt", "Go.")


def emit(*messages):
    """A shell command that prints the messages as JSON lines."""
    return "printf '%s\\n' " + shlex.join(map(json.dumps, messages))


def said(text):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}


def tool_use(id="t1", name="Bash", **input):
    block = {"type": "tool_use", "id": id, "name": name, "input": input}
    return {"type": "assistant", "message": {"content": [block]}}


def tool_result(id="t1", **fields):
    block = {"type": "tool_result", "tool_use_id": id, **fields}
    return {"type": "user", "message": {"content": [block]}}


def result(text="Done.", **fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": text, **fields}


def fake_claude(cli, *commands):
    """Install a `claude` that runs these shell commands. By default it just succeeds."""
    cli.program("claude", "\n".join(commands or [emit(INIT, result())]))
