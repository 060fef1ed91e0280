"""Puts untrusted text into Markdown, titles and commit messages, so that it stays text.

A forge acts on what it finds there: it notifies people, closes issues, runs commands and skips CI.
Code spans do not prevent that, since a description may become a commit message in a squash merge.
So `inert` splits each such word.
"""

import re

from agentrun._base.sanitize import one_line, printable, shortened

ZERO_WIDTH_SPACE = "\u200b"
#: What could follow a sign, and vanish when the text is rendered.
_MARKUP = r"*_~`\[<\\&"
#: Each match ends where the word is split.
_ACTIVE = re.compile(
    rf"""(?mx)
      (?<![A-Za-z0-9])@(?=[\w{_MARKUP}.-])                       # a mention, but no email address
    | [#!](?=\d|[{_MARKUP}]\S{{0,40}}\d)                          # an issue or a pull request
    | (?i:\b(?:gh|gl)-|\[(?:issue|work_item):)(?=\S{{0,200}}\d)
    | (?i:/(?:issues|incident|pulls?|merge_requests|work_items)/)(?=\d)
    | &(?=\#|(?:commat|num|excl|sol);)                           # a sign as an HTML entity
    | ^[ \t]*/(?=[\w-]+(?:\s|$))                                 # a quick action or a bot's command
    | (?i:\[(?=(?:skip|no)[ _-](?:ci|actions)\]|(?:ci|actions)[ _-]skip\]))
    | (?i:^skip(?=-checks:))
    | <(?=!--)                                                   # a comment, such as our markers
    """
)
_KEY = r"[A-Z][A-Z0-9_]+-\d+"
#: The keys of an outside tracker after a closing word, as in `Fixes SHOP-12 and SHOP-13`.
_CLOSED_KEYS = re.compile(
    rf"\b(?i:clos|fix|resolv|implement)[A-Za-z]*:?(?:(?:[ ,]|and|(?i:issues?))+{_KEY})+"
)
_NOT_KEYS = ("UTF-", "SHA-", "ISO-", "CVE-", "RFC-")


def inert(text: str, gap: str = ZERO_WIDTH_SPACE) -> str:
    """Put `gap` into each word that would make a forge act."""

    def split_key(key: re.Match[str]) -> str:
        return key[0] if key[0].startswith(_NOT_KEYS) else key[0].replace("-", f"-{gap}")

    text = _CLOSED_KEYS.sub(lambda found: re.sub(_KEY, split_key, found[0]), text)
    return _ACTIVE.sub(lambda found: found[0] + gap, text)


def code(text: str, length: int = 200, *, trusted: bool = False) -> str:
    """A code span of one line. Text that is `trusted` can be copied, since no word is split."""
    text = shortened(one_line(text), length)
    ticks = _ticks(text, 1)
    pad = " " if "`" in text or not text else ""
    return f"{ticks}{pad}{text if trusted else inert(text)}{pad}{ticks}"


def sentence(text: str, length: int = 600) -> str:
    """One line of prose. Only its code spans keep their meaning."""
    parts = re.split("`([^`]+)`", shortened(one_line(text), length))
    return "".join(
        code(part, length) if number % 2 else re.sub(r"[\\`*_\[\]<>&|~$]", r"\\\g<0>", inert(part))
        for number, part in enumerate(parts)
    )


def block(text: str, length: int = 4000) -> str:
    """A fenced block."""
    text = inert(shortened(printable(text).strip("\n"), length))
    fence = _ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _ticks(text: str, least: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
