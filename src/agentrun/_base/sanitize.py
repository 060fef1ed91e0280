"""Makes anyone's text safe to show on a terminal."""

import re

# C0 and C1 controls, Unicode line breaks, overrides of text direction, halves of a character.
# It is slow to compile, so that waits for its first use.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """The text with each control character but tab and newline spelled out, as in `\\x1b`."""
    return re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """`printable`, with line breaks and runs of white space folded into one space."""
    return printable(" ".join(text.split()))


def shortened(text: str, length: int) -> str:
    """At most `length` characters, of which the last is `…` if any were cut."""
    return text if len(text) <= length else text[: length - 1] + "…"
