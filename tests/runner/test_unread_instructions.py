"""When a run warns of an AGENTS.md or CLAUDE.md. tests/runtimes compares that with real CLIs."""

import pytest

from agentrun.options.values import Options
from agentrun.runner.inputs.instructions import unread_instructions
from support.clis import RUNTIMES


@pytest.mark.parametrize(
    ("name", "files", "asked", "told"),
    [
        ("codex", ["AGENTS.md"], None, "AGENTS.md; add --repo-instructions"),
        ("codex", ["AGENTS.md", "src/CLAUDE.md"], None, "AGENTS.md or CLAUDE.md; add"),
        ("codex", ["AGENTS.md"], True, None),
        ("codex", ["AGENTS.md"], False, None),
        ("codex", ["../AGENTS.md", "docs/AGENTS.md"], None, None),
        ("kimi", ["AGENTS.md", "CLAUDE.md"], None, None),
        ("kimi", ["CLAUDE.md"], True, "CLAUDE.md; it reads only AGENTS.md"),
        ("gemini", ["AGENTS.md"], None, "add --repo-instructions"),
        ("acp", ["AGENTS.md"], None, None),  # the agent decides
    ],
)
def test_the_warning(cli, name, files, asked, told):
    for path in (*files, ".git/HEAD", "src/app.py"):
        cli.write(cli.cwd / path, "")
    options = Options({"repo_instructions": asked})
    found = list(unread_instructions(RUNTIMES[name], options, str(cli.cwd / "src")))
    assert [told in warning for warning in found] == ([True] if told else [])
