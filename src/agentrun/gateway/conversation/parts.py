"""The parts of a conversation in one form for all protocols, and how an answer is assembled."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentrun.gateway.protocols.base import Json
from agentrun.plugin import objects
from agentrun.transcript.entries import Role

#: In characters: a longer text is passed on in parts, and the rest of a longer input is dropped.
MAX_TEXT, MAX_INPUTS = 250_000, 16_000_000
_MAX_UNFINISHED = 1000
#: The prompt of a conversation is within this many messages.
_OPENING = 10


class Text(NamedTuple):
    role: Role
    text: str


class Call(NamedTuple):
    #: Empty if the model gave none.
    id: str
    name: str
    input: Any


class Result(NamedTuple):
    id: str
    #: As the protocol has it. It is made into text only if it is recorded.
    content: object
    error: bool | None = None
    name: str = ""


Part = Text | Call | Result


@dataclass
class Unfinished:
    """A text, or with no role a tool call, whose pieces are still arriving."""

    role: Role | None
    id: str = ""
    name: str = ""
    #: The call's input, unless pieces follow.
    input: Any = None
    pieces: io.StringIO = field(default_factory=lambda: io.StringIO(newline=""))


class Draft:
    """Assembles a streamed answer, and passes on each part as soon as it is complete."""

    def __init__(self, on_part: Callable[[Part], None]) -> None:
        self.has_emitted = False
        self.unfinished: dict[Hashable, Unfinished] = {}
        self._on_part = on_part
        self._room = MAX_INPUTS

    def emit(self, part: Part) -> None:
        self.has_emitted = True
        self._on_part(part)

    def add(self, key: Hashable, role: Role | None, piece: str | None) -> Unfinished:
        """Add a piece to the part that has this key, which is started if it is new."""
        part = self.unfinished.get(key) or Unfinished(role)
        if role and not piece:
            return part
        self.unfinished[key] = part
        if part.role:
            part.pieces.write(piece or "")
        elif self._room > 0:
            self._room -= part.pieces.write(piece or "")
        if part.role and part.pieces.tell() > MAX_TEXT:
            # A secret that was split could not be redacted, so the last line waits for its end.
            lines, _, rest = self.unfinished.pop(key).pieces.getvalue().rpartition("\n")
            self.emit(Text(part.role, lines or rest))
            self.add(key, part.role, lines and rest)
        elif len(self.unfinished) > _MAX_UNFINISHED:
            self.finish_all()
        return part

    def finish(self, key: Hashable) -> None:
        if part := self.unfinished.pop(key, None):
            whole = part.pieces.getvalue()
            if part.role:
                self.emit(Text(part.role, whole))
            elif part.name:
                self.emit(Call(part.id, part.name, arguments(whole or part.input or {})))

    def finish_all(self) -> None:
        for key in list(self.unfinished):
            self.finish(key)


class Format(ABC):
    """Reads one protocol's content. Like a dialect, it has no state and never raises."""

    @abstractmethod
    def system(self, body: Json) -> object:
        """The system prompt, if it is outside the messages."""

    @abstractmethod
    def messages(self, body: Json) -> object:
        """The request's list of messages, which is not copied or checked."""

    @abstractmethod
    def parts(self, message: Json) -> Iterator[Part]: ...

    @abstractmethod
    def read(self, event: Json, draft: Draft) -> None:
        """Add a streamed event to the draft, or a whole response."""

    def opening(self, body: Json) -> Iterator[Part]:
        messages = self.messages(body)
        for message in objects(messages[:_OPENING] if isinstance(messages, list) else None):
            yield from self.parts(message)

    def newest_first(self, body: Json) -> Iterator[Part]:
        """Yield the request's parts from the end, so that the cost is only that of those read."""
        messages = self.messages(body)
        for message in reversed(messages) if isinstance(messages, list) else ():
            if isinstance(message, dict):
                yield from reversed(list(self.parts(message)))


def role_of(message: Json) -> Role:
    """A user's message is `context`, until it turns out to be a prompt."""
    match message.get("role"):
        case "assistant" | "model":
            return "assistant"
        case "system" | "developer":
            return "system"
    return "context"


def arguments(value: object) -> object:
    """A call's arguments as an object. They stay text if they are not the JSON of one."""
    try:
        parsed = json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value
    return parsed if isinstance(parsed, dict) else value
