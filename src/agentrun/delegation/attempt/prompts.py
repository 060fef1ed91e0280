"""Builds the prompts of an attempt: the first one, and those that ask for a repair."""

from collections.abc import Sequence

from agentrun.delegation.phrases import named
from agentrun.delegation.receipt import Check
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.commands import tail
from agentrun.runner.inputs.files import MAX_PROMPT_BYTES

_OUTPUT_BYTES = 24_000
_PROOF_RULE = (
    "The existing tests and test settings, unchanged, must pass with your code, and some test must "
    "fail without it. You may add tests."
)
_PROOF_FIXES = {
    "unproven": "Add a test that fails without your code, or correct the code.",
    "tests-changed": "Restore the existing tests and test settings, and make the code pass them.",
    "weakened": "Restore the existing tests and test settings, and correct the code instead.",
}


def initial(task: Task) -> str:
    """The user's prompt, followed by the scope and the checks that the change must satisfy."""
    terms = []
    if task.scope:
        terms.append("Change only paths that these gitignore-style patterns match:")
        terms += (f"  {pattern}" for pattern in task.scope)
    if task.check:
        terms.append("These commands must then pass on a fresh checkout, without ignored files:")
        terms += (f"  {command}" for command in task.check)
    if task.require_proof:
        terms.append(_PROOF_RULE)
    return _within_limit("\n".join([task.prompt, "", *terms]), task) if terms else task.prompt


def repair(task: Task, checks: Sequence[Check], *, resumed: bool) -> str:
    """The output of the failed checks. An agent that cannot resume also gets the task again."""
    failed = [check for check in checks if not (check.passed or check.hidden)]
    parts = ["Your change was committed and checked out afresh, without ignored files. There:"]
    for check in failed:
        output = tail(check, _OUTPUT_BYTES // len(failed)) or "(no output)"
        parts.append(f"$ {check.command}\n{output}\n({check.ending})")
    if not failed:  # nothing more: the agent's code chooses a hidden check's output and exit code
        parts.append("A further check, which you cannot see, failed. Read the task again.")
    parts.append("Your change is still in the working directory. Correct it so that this passes.")
    return _continuing(task, parts, resumed)


def proof_repair(
    task: Task, proof: str, reason: str, files: Sequence[str], *, resumed: bool
) -> str:
    parts = [f"The checks pass on your change, but they do not prove it: {reason}."]
    if files and not task.hidden_check:  # a file may count because a hidden check runs it
        parts.append(f"You changed these test files: {named(files)}")
    parts += (_PROOF_RULE, f"Your change is still in the working directory. {_PROOF_FIXES[proof]}")
    return _continuing(task, parts, resumed)


def _continuing(task: Task, parts: Sequence[str], resumed: bool) -> str:
    text = "\n\n".join(parts)
    return text if resumed else _within_limit(f"{initial(task)}\n\n{text}", task)


def _within_limit(text: str, task: Task) -> str:
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= MAX_PROMPT_BYTES else task.prompt
