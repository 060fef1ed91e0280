"""Writes a pull request's title and description, and keeps what a person has changed in them.

The receipt is a section between two comments. The first has digests of the title and the section
as they were written. Whatever no longer has its digest was edited, and is never replaced.
"""

import hashlib
import re
from dataclasses import dataclass

_SECTION = re.compile(
    r"(?ms)^<!-- agentrun first=(?P<first>\S+) receipt=(?P<receipt>\S+) title=(?P<title>\w+)"
    r" text=(?P<digest>\w+) -->(?P<text>(?:(?!^<!-- agentrun ).)*?)"
    r"(?:(?P<end>^<!-- /agentrun -->)|(?=^<!-- agentrun )|\Z)"
)


@dataclass(frozen=True, kw_only=True)
class Description:
    #: The first delegation of the chain, and the one that is described.
    first: str
    receipt: str
    title: str
    text: str
    #: The user's own text, which goes above the section.
    note: str = ""

    def body(self) -> str:
        return _paragraphs(self.note, self._section())

    def merged_into(self, title: str, body: str) -> tuple[str, str]:
        """The new title and body of a pull request that has these."""
        last = _last_section(body, self.first)
        if last and last["title"] == _digest(title):
            title = self.title
        if last and last["end"] and last["digest"] == _digest(last["text"]):
            if not (last["text"].split() == self.text.split() and last["receipt"] == self.receipt):
                body = body[: last.start()] + self._section() + body[last.end() :]
        elif not (last and last["receipt"] == self.receipt):
            body = _paragraphs(body, self._section())
        if self.note and _plain(self.note) not in _plain(body):
            body = _paragraphs(self.note, body)
        return title, body

    def _section(self) -> str:
        ids = f"first={self.first} receipt={self.receipt}"
        start = f"<!-- agentrun {ids} title={_digest(self.title)} text={_digest(self.text)} -->"
        return _paragraphs(start, self.text, "<!-- /agentrun -->")


def described_receipt(body: str, first: str) -> str | None:
    """The id of the chain's receipt that a description shows last."""
    last = _last_section(body, first)
    return last["receipt"] if last else None


def _last_section(body: str, first: str) -> re.Match[str] | None:
    sections = [found for found in _SECTION.finditer(body) if found["first"] == first]
    return sections[-1] if sections else None


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip("\r\n") for text in texts if text.strip())


def _plain(text: str) -> str:
    """A forge may change line ends and trim white space when it saves a text."""
    return " ".join(text.split())


def _digest(text: str) -> str:
    return hashlib.sha256(_plain(text).encode(errors="replace")).hexdigest()[:16]
