"""Finds the repository's instructions for agents that a run leaves unread."""

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
