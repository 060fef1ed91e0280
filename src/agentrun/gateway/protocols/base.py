"""The interface of a model protocol (a dialect), for the gateway and the scripted model.

A dialect has no state and does no I/O. It reads untrusted JSON, so a field that is missing
or of another type is unknown, never an exception.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, get_args

from agentrun._base.valueclass import valueclass
from agentrun.plugin import Counts, count, number, objects, text

Json = dict[str, Any]

#: `answer` runs the model and is metered. `count` and `models` cost nothing.
Route = Literal["answer", "count", "models"]

#: A model's name in a path. It has no slash, escape or leading dot, to prevent path traversal.
NAME = r"[A-Za-z0-9][A-Za-z0-9._@-]{0,199}"

#: What a stop reason means. After `length` or `paused` the agent may ask for the rest.
StopKind = Literal["normal", "length", "paused", "refused", "failed", "overloaded", "unknown"]


@valueclass()
class ToolSpec:
    """A tool that the agent offers to run itself."""

    name: str
    schema: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""
    namespace: str | None = None
    #: It takes text instead of JSON arguments.
    freeform: bool = False

    @classmethod
    def of(cls, spec: Json) -> "ToolSpec":
        schema = object_at(spec, "input_schema", "parametersJsonSchema", "parameters")
        return cls(text(spec, "name") or "", schema, text(spec, "description") or "")


#: Makes the CLI list the tools that it loads on demand. Its calls are left out of the history.
TOOL_SEARCH = ToolSpec("tool_search", namespace="built in")


@valueclass()
class ConversationItem:
    """One item of a conversation. `said` is an answer that called no tool."""

    kind: Literal["prompt", "said", "call", "result"]
    #: For a call, the tool's name.
    text: str = ""
    id: str = ""
    error: bool = False


@valueclass()
class ToolCall:
    tool: ToolSpec
    input: Mapping[str, Any] | str

    @property
    def arguments(self) -> str:
        return self.input if isinstance(self.input, str) else json.dumps(self.input)


@valueclass(kw_only=True)
class Reply:
    """One answer of the scripted model: a tool call if there is one, else the text."""

    id: str
    model: str
    usage: Counts
    text: str = ""
    call: ToolCall | None = None
    truncated: bool = False

    @property
    def pieces(self) -> list[str]:
        """The text or the call's arguments as two deltas, so that clients must join them."""
        whole = self.call.arguments if self.call else self.text
        middle = (len(whole) + 1) // 2
        return [whole[:middle], whole[middle:]]


class Stop(NamedTuple):
    """Why the model stopped, if that was not the normal end of its answer."""

    kind: StopKind
    reason: str
    explanation: str | None = None


@dataclass
class Reading:
    """What has been parsed from a response so far."""

    model: str | None = None
    counts: Counts = field(default_factory=Counts)
    #: The cache writes that are kept for an hour, which cost more.
    long_cache_tokens: int = 0
    #: Usage that the service billed in addition to `counts`, with its model if that differs.
    extra: list[tuple[str | None, Counts]] = field(default_factory=list)
    #: The protocol's end marker has arrived.
    complete: bool = False
    stop: Stop | None = None
    #: Text, reasoning or a tool call has begun.
    has_content: bool = field(default=False, compare=False)
    #: A count was negative, of another type, or left out where the protocol needs it.
    has_bad_count: bool = field(default=False, compare=False)
    #: A program on the service's side called a tool. The model may not have run at all.
    from_program: bool = False
    #: An error that came in place of the answer, or inside it.
    error: Json | None = None

    @property
    def has_ended(self) -> bool:
        return self.complete or self.error is not None

    @property
    def ended_well(self) -> bool:
        return self.complete and not (self.error or self.stop)

    @property
    def has_usage(self) -> bool:
        """Whether the counts of a complete answer are there, and could be true."""
        output = self.counts.output_tokens
        if self.has_bad_count or output is None or self.counts.input_tokens is None:
            return False
        tokens = self.counts.tokens + sum(counts.tokens for _, counts in self.extra)
        if self.from_program and not tokens:
            return True
        return tokens > output and (output > 0 or not self.has_content or bool(self.extra))

    def stopped(self, kind: StopKind, reason: str, explanation: str | None = None) -> None:
        """Store a stop reason. The first that is not normal is kept."""
        if kind != "normal" and (self.stop is None or self.stop.kind == "unknown"):
            self.stop = Stop(kind, reason, explanation)

    def tokens(self, usage: Json, *path: str) -> int | None:
        """Read a count, and note if there is a value that is no count."""
        parent = object_at(usage, path[0]) if len(path) > 1 else usage
        found = count(parent, path[-1])
        self.has_bad_count |= found is None and parent.get(path[-1]) is not None
        return found

    def update(self, counts: Counts) -> None:
        """Store the counts that are known. Streams give running totals, never increments."""
        known = {name: n for name, n in vars(counts).items() if n is not None}
        old, new = self.counts, replace(self.counts, **known)
        # Some servers fill in zeros where they have nothing new to report.
        if old.output_tokens and not new.output_tokens:
            new = replace(new, output_tokens=old.output_tokens)
        if old.prompt_tokens and not new.prompt_tokens:
            new = replace(old, output_tokens=new.output_tokens)
        self.counts = new

    def update_inclusive(
        self,
        prompt: int | None,
        output: int | None,
        total: int | None,
        read: int | None,
        written: int | None = None,
    ) -> None:
        """Like `update`, where the prompt count includes cache reads and writes."""
        if prompt is not None and total is not None and total > prompt + (output or 0):
            output = total - prompt  # some servers count reasoning in the total alone
        if prompt and read and written and max(read, written) <= prompt < read + written:
            read = max(0, read - written)  # tokens that one call writes and reads count once
        uncached = None if prompt is None else max(0, prompt - (read or 0) - (written or 0))
        counts = Counts(input_tokens=uncached, output_tokens=output)
        self.update(replace(counts, cache_read_tokens=read, cache_write_tokens=written))


class Dialect(ABC):
    #: Method, path below the base URL, and what it is for. Nothing else is forwarded.
    routes: ClassVar[tuple[tuple[str, str, Route], ...]]
    #: The meaning of each stop reason. One that is not listed is `unknown`.
    stop_reasons: ClassVar[Mapping[str, StopKind]]
    #: Each server-sent event carries its type as its name.
    named_events: ClassVar[bool] = False
    #: What follows a stream's last event.
    trailer: ClassVar[bytes] = b""
    reports_cache_writes: ClassVar[bool] = True
    #: The key of the result in the response to a `count` route.
    count_key: ClassVar[str] = "input_tokens"

    def route(self, method: str, path: str) -> Route | None:
        for allowed, pattern, route in self.routes:
            if method == allowed and re.fullmatch(pattern, path):
                return route
        return None

    # Requests

    def model(self, path: str, body: Json) -> str | None:
        return text(body, "model")

    def streams(self, path: str, body: Json) -> bool:
        return body.get("stream") is True

    def ask_for_usage(self, body: Json) -> bool:
        """Change the request so that its answer shows usage. True if that changed it."""
        return False

    @abstractmethod
    def tools(self, body: Json) -> list[ToolSpec]: ...

    def offers_tools(self, body: Json) -> bool:
        return bool(self.tools(body))

    @abstractmethod
    def remove_web_tools(self, body: Json) -> list[str]:
        """Remove the service's own tools that might reach the web, and return their names."""

    # Answers

    @abstractmethod
    def read(self, event: Json, reading: Reading) -> None:
        """Update `reading` from one streamed event, or from a whole response."""

    def error(self, status: int, message: str, code: str | None = None) -> Json:
        """An error body that the protocol's clients parse. Chat and Responses share this form."""
        kind = code or ("server_error" if status >= 500 else "invalid_request_error")
        code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    # The scripted model

    @abstractmethod
    def history(self, body: Json) -> Iterator[ConversationItem]: ...

    @abstractmethod
    def response(self, reply: Reply) -> Json: ...

    @abstractmethod
    def events(self, reply: Reply) -> Iterator[Json]: ...

    def answer_schema(self, body: Json) -> Json:
        """The schema that a side call's answer must match. Otherwise some CLIs ask again."""
        return {}

    def error_event(self, message: str) -> Json:
        """A server's error inside a stream."""
        return self.error(500, message)

    def frame(self, event: Json) -> bytes:
        name = f"event: {event['type']}\n" if self.named_events else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()


def stop_reasons(**reasons: str) -> Mapping[str, StopKind]:
    """Turn each kind's reasons, separated by spaces, into a map from a reason to its kind."""
    kinds: tuple[StopKind, ...] = get_args(StopKind)
    return {reason: kind for kind in kinds for reason in reasons.get(kind, "").split()}


def is_from_program(items: Iterable[Json]) -> bool:
    """Whether a tool call among these items names a caller other than the model."""
    return any(text(item, "caller", "type") not in (None, "direct") for item in items)


def read_cost(usage: Json, reading: Reading) -> None:
    """Store what a router says that it billed. With the user's own key, the provider bills too."""
    cost = number(usage, "cost")
    if cost is not None and usage.get("is_byok") is True:
        provider = number(usage, "cost_details", "upstream_inference_cost")
        cost = None if provider is None else round(cost + provider, 10)
    # Elsewhere a field of this name may be in any unit, or zero for want of a price.
    if "is_byok" in usage:
        reading.update(Counts(cost_usd=cost))


def keep_tools(parent: Json, keep: Callable[[Json], object]) -> list[str]:
    """Filter `parent["tools"]` in place, and return the types of the removed tools."""
    tools = objects(parent, "tools")
    removed = [text(tool, "type") or "unknown" for tool in tools if not keep(tool)]
    if removed:
        parent["tools"] = [tool for tool in tools if keep(tool)]
    return removed


def drop_keys(parent: Json, *keys: str) -> list[str]:
    """Remove these keys, and return those that were set."""
    return [key for key in keys if parent.pop(key, None) not in (None, False, [])]


def object_at(parent: Json, *keys: str) -> Json:
    """The object under the first of these keys that has one."""
    return next((parent[key] for key in keys if isinstance(parent.get(key), dict)), {})


def content_text(content: object) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (text(part, "text") for part in objects(content))))


def answer_items(calls: Iterable[Json], said: str) -> list[ConversationItem]:
    """The history of one answer: its tool calls (objects with `name` and `id`), or its text."""
    items = [
        ConversationItem("call", text(call, "name") or "", text(call, "id") or "") for call in calls
    ]
    return items or [ConversationItem("said", said)]
