"""Builds the message of the transport commit: a subject, a blank line and a body."""

import re
import textwrap
from collections.abc import Sequence

from agentrun._base.sanitize import one_line, printable, shortened
from agentrun.delegation.task import Task

_WIDTH = 72
_MAX_PROMPT, _MAX_MESSAGE = 4000, 20_000
#: Only agentrun writes its trailers, and no agent may switch off the forge's CI for its commit.
_RESERVED = re.compile(
    r"^[ \t]*(?:agentrun-\w+|skip-checks)[ \t]*:.*\n?"
    r"| ?\[(?:(?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]",
    re.IGNORECASE | re.MULTILINE,
)


def from_prompt(prompt: str) -> str:
    first, _, rest = prompt.lstrip("\ufeff").strip()[: 2 * _MAX_PROMPT].partition("\n")
    subject = first = re.sub(r"^#+ (?=\S)", "", one_line(first))
    if len(first) > _WIDTH:
        if sentence := re.match(rf"(.{{20,{_WIDTH - 1}}}?[.!?]) (?=[^a-z])(.*)", first):
            subject, rest = sentence[1], f"{sentence[2]}\n{rest}"
        else:
            cut = first[:_WIDTH].rpartition(" ")[0]
            subject = f"{cut}…" if len(cut) > _WIDTH // 2 else shortened(first, _WIDTH)
            rest = f"{first}\n{rest}"
    lines = shortened(_cleaned(rest), _MAX_PROMPT).split("\n")
    return "\n".join([subject, "", *map(_wrapped, lines)]).strip()


def from_agent(message: str) -> str:
    subject, _, body = _cleaned(message).partition("\n")
    return f"{subject}\n\n{body.lstrip(chr(10))}".strip()


def compose(task: Task, original: str, agent_messages: Sequence[str]) -> str:
    """`original` is the message of the delegation that this one continues. Its subject stays."""
    if not task.message_from_prompt:
        return task.message
    parts = [original, *(agent_messages or [task.message])]
    # Without the bullet, git would take a last line such as `fix: ...` for a trailer.
    return shortened("\n\n* ".join(dict.fromkeys(filter(None, parts))), _MAX_MESSAGE)


def _cleaned(text: str) -> str:
    text, removed = printable(text), 1
    while removed:  # a removal may join two halves of another
        text, removed = _RESERVED.subn("", text)
    lines = (line.rstrip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")


def _wrapped(line: str) -> str:
    if len(line) <= _WIDTH or line[0] in " \t":
        return line
    return textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)
