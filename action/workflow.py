"""Talks to GitHub's runner: outputs, the job summary and the log."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from agentrun import Rejected
from agentrun._base.sanitize import one_line


def run_step(main: Callable[[], int]) -> NoReturn:
    """Run a step, and report a rejection in the log and the summary."""
    try:
        sys.exit(main())
    except Rejected as error:
        text = one_line(str(error))
        add_summary(f"**agentrun stopped:**\n\n    {text}")  # as code, it is never markup
        log(f"::error title=agentrun::{text.replace('%', '%25')}")
        sys.exit(2)


def log(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
    sys.stdout.flush()


@contextmanager
def commands_stopped() -> Iterator[None]:
    """Make the runner take the log as text. Write only to stdout: it reads stderr out of order."""
    token = secrets.token_hex(16)
    log(f"::stop-commands::{token}")
    try:
        yield
    finally:
        log(f"\n::{token}::")


def set_outputs(**values: str) -> None:
    for name, value in values.items():
        end = secrets.token_hex(16)
        _append("GITHUB_OUTPUT", f"{name}<<{end}\n{value}\n{end}")


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(f"{text}\n")
