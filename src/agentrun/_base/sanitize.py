"""Makes untrusted text safe to show on a terminal."""

import re

# C0 and C1 controls, Unicode line breaks, overrides of text direction, and lone surrogates.
# Compiling it is slow, so that happens on first use.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Escape each control character except tab and newline, as in `\\x1b`."""
    return re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """`printable`, with line breaks and runs of white space folded into one space."""
    return printable(" ".join(text.split()))


def without_colour(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;:]*m", "", text)


def shortened(text: str, length: int) -> str:
    """Cut the text to `length` characters, ending with `…` if any were removed."""
    return text if len(text) <= length else text[: length - 1] + "…"
