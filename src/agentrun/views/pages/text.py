"""Makes untrusted text valid in HTML and XML. Markup is escaped later, by the template."""

import re

from agentrun._base.sanitize import printable
from agentrun.delegation.receipt import Check
from agentrun.delegation.workspace.commands import tail

_STYLING = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]")


def clean(text: str) -> str:
    """Remove colour codes, and escape other control characters."""
    return valid_in_xml(_STYLING.sub("", text))


def valid_in_xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def log_excerpt(check: Check, size: int) -> str:
    text = tail(check, size)
    if text.startswith("…") and "\n" in text:
        text = "…\n" + text.partition("\n")[2]
    return clean(text)
