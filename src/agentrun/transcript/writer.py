"""Appends entries to a transcript's file. It redacts them, and limits the file's size."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, BinaryIO

from agentrun._base.sanitize import shortened
from agentrun._base.text import MIB
from agentrun._base.usage import Counts, Totals
from agentrun.errors import explain
from agentrun.redact import Redactor
from agentrun.transcript.entries import End, Entry, Header, Message, Note, SubagentStart, ToolCall
from agentrun.transcript.lines import LineFile
from agentrun.transcript.tools import SUMMARY_LENGTH, summary_of

#: Beyond the first size, long texts are shortened. Beyond the second, only the end is added.
WHOLE_BYTES, MAX_BYTES = 64 * MIB, 80 * MIB
#: Limits for one text, in characters. A CLI may put the whole conversation into each context.
MAX_TEXT, MAX_CONTEXT, SHORT_TEXT = 8_000_000, 100_000, 2000
MAX_INPUT_DEPTH = 64
#: agentrun sets these, and readers rely on them.
_NOT_REDACTED = ("time", "role", "status", "failure", "run_id", "runtime", "step", "version")


class Writer:
    """Safe on any thread. After a write has failed, it warns once and writes only the end.

    A header that cannot be written raises `OSError`.
    """

    def __init__(
        self,
        file: BinaryIO,
        redactor: Redactor,
        warn: Callable[[str], None],
        sizes: tuple[int, int] = (WHOLE_BYTES, MAX_BYTES),
    ) -> None:
        self._file = LineFile(file)
        self._closed = False
        #: The warning about a write that has failed.
        self._failure = ""
        self._redactor = redactor
        self._warn = warn
        self._sizes = sizes
        self._cwd = ""
        #: How many of the two sizes have been reached.
        self._reached = 0
        self._mutex = threading.RLock()

    @property
    def size(self) -> int:
        return self._file.size

    def write(self, entry: Entry) -> None:
        with self._mutex:
            if self._closed:
                return
            if isinstance(entry, Header):
                self._cwd = entry.cwd
                self._file.append(self._line(entry, SHORT_TEXT * 4))
                return
            if isinstance(entry, End):
                self._append(line := self._line(entry, SHORT_TEXT * 4))
                if self._failure:  # without its end, the run would be listed as killed
                    self._file.force(self._line(Note(text=self._failure), SHORT_TEXT), line)
                return
            is_context = isinstance(entry, Message) and entry.role in ("system", "context")
            limits = (MAX_CONTEXT if is_context else MAX_TEXT, SHORT_TEXT)
            while not self._failure and self._reached < len(limits):
                line = self._line(entry, limits[self._reached])
                if self.size + len(line) <= self._sizes[self._reached]:
                    self._append(line)
                    return
                effect = ("long texts are shortened", "all steps are left out")[self._reached]
                cause = f"the transcript has reached {self._sizes[self._reached] / MIB:g} MiB"
                self._reached += 1
                self._append(self._line(Note(text=f"{cause}, so {effect} from here"), SHORT_TEXT))

    def close(self) -> None:
        with self._mutex:
            if not self._closed:
                self._closed = True
                self._file.close()

    def _append(self, line: bytes) -> None:
        try:
            if not self._failure:
                self._file.append(line)
        except OSError as error:
            self._failure = f"the transcript is incomplete: {explain(error)}"
            self._warn(self._failure)

    def _line(self, entry: Entry, limit: int) -> bytes:
        changes = {
            name: self._clean(value, limit, MAX_INPUT_DEPTH)
            for name, value in vars(entry).items()
            if name not in _NOT_REDACTED and (type(value) is not int or name == "input")
        }
        # These are made from redacted text: a cut could leave the start of a secret.
        if isinstance(entry, ToolCall) and not entry.summary:
            changes["summary"] = summary_of(changes["name"], changes["input"], self._cwd)
        elif isinstance(entry, Header):
            changes["title"] = _first_line(changes["title"])
        elif isinstance(entry, SubagentStart):
            changes["description"] = _first_line(changes["description"])
        return f"{replace(entry, **changes).to_json()}\n".encode()

    def _clean(self, value: Any, limit: int, depth: int) -> Any:
        """Redact a value, shorten its texts, and make it JSON that every reader takes."""
        if isinstance(value, str):
            return _without_middle(self._redactor.text(value), limit)
        if isinstance(value, Totals):
            return replace(value, by_model=self._clean(dict(value.by_model), limit, depth))
        if isinstance(value, dict | list | tuple) and not depth:
            return "[nested too deeply]"
        if isinstance(value, dict):
            keys = (self._clean(str(key), limit, 0) for key in value)
            return dict(zip(keys, self._clean(list(value.values()), limit, depth), strict=True))
        if isinstance(value, list | tuple):
            return [self._clean(item, limit, depth - 1) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        is_json = value is None or isinstance(value, int | float | Counts)
        return self._redactor.value(value if is_json else str(value))  # from a careless plugin


def _first_line(text: str) -> str:
    return shortened(text.strip().partition("\n")[0].rstrip(), SUMMARY_LENGTH)


def _without_middle(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out]\n{text[-half:]}"
