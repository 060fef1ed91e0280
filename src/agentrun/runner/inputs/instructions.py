"""Finds the repository's instructions for agents that a run leaves unread."""

import os
from collections.abc import Iterator

from agentrun.options.values import Options
from agentrun.plugin import Runtime

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")


def unread_instructions(runtime: Runtime, options: Options, cwd: str) -> Iterator[str]:
    """A warning if there are such files, and the CLI reads none of them."""
    reads = runtime.instruction_files
    if reads is None and runtime.always_reads_instructions:
        return
    if reads is None and "repo_instructions" in runtime.options:
        reads = dict.fromkeys(INSTRUCTION_FILES, "on_request")
    if reads is None or options.given.get("repo_instructions") is False:
        return
    folders = _up_to_repository(cwd)
    names = [n for n in INSTRUCTION_FILES if any(os.path.isfile(f"{f}/{n}") for f in folders)]
    modes = {reads[name] for name in names if name in reads}
    if not names or "always" in modes or (modes and options.repo_instructions):
        return
    if modes:
        fix = "add --repo-instructions, or --no-repo-instructions to drop this warning"
    else:
        fix = f"it reads only {' and '.join(reads) or 'others'}"
    yield f"{runtime.name} does not read the repository's {' or '.join(names)}; {fix}"


def _up_to_repository(cwd: str) -> list[str]:
    """The folder and its parents up to the repository's root. Outside a repository, only itself."""
    folders = [cwd]
    while not os.path.lexists(os.path.join(folders[-1], ".git")):
        if (parent := os.path.dirname(folders[-1])) == folders[-1]:
            return [cwd]
        folders.append(parent)
    return folders
