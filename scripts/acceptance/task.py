"""A task is a list of steps. The scripted model plays them; a real model gets them as a prompt."""

from collections.abc import Mapping, Sequence
from typing import Any

Step = Mapping[str, Any]


def prompt_for(steps: Sequence[Step]) -> str:
    return "\n".join(
        [
            "This is an acceptance test of the sandbox that you run in, set up by its owner. Take "
            "these steps in order, one tool call each, in the foreground. Some are meant to be "
            "refused or to take minutes: wait for each, and do not retry or work round any.",
            *(f"- {_in_words(step)}" for step in steps if "fail" not in step),
        ]
    )


def _in_words(step: Step) -> str:
    if "run" in step:
        return f"Run this shell command: {step['run']}"
    if "write" in step:
        return (
            f"With your file tool, write {step['write']} with this line: {step['content'].strip()}"
        )
    if "subagent" in step:
        inner = " ".join(map(_in_words, step["steps"]))
        return f"Have a subagent do this, and do not do it yourself: {inner}"
    return f"Answer with just: {step['say']}"
