"""The events of a run, and their JSON.

A field that may be unknown is None and is never left out. Fields are only ever added.
"""

import functools
import json
import re
import time
from dataclasses import field
from typing import Any, ClassVar, Literal

from agentrun._base.resources import Resource
from agentrun._base.usage import Counts, Totals
from agentrun._base.valueclass import valueclass

SCHEMA = 1

Status = Literal["finished", "failed", "rejected", "timeout", "limit", "interrupted"]
ReceiptStatus = Literal["verified", "mismatch", "not-observable"]

# Some readers split lines at NEL, U+2028 and U+2029, some terminals obey C1 controls, and strict
# parsers reject lone surrogates.
_UNSAFE = "[\x7f-\x9f\u2028\u2029\ud800-\udfff]"  # slow to compile, and seldom needed
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=vars).encode


def now() -> str:
    """UTC in RFC 3339, to the millisecond."""
    return _stamp(time.time_ns() // 1_000_000)


@functools.lru_cache(maxsize=1)  # many events can share one millisecond
def _stamp(since_epoch_ms: int) -> str:
    seconds, ms = divmod(since_epoch_ms, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{ms:03d}Z"


def json_line(value: object) -> str:
    """Encode as compact JSON that is one line to every reader. Dataclasses become objects."""
    line = _encode(value)
    return line if line.isascii() and "\x7f" not in line else re.sub(_UNSAFE, _escape, line)


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return "\\ufffd" if 0xD800 <= code <= 0xDFFF else f"\\u{code:04x}"


@valueclass(frozen=True, kw_only=True)
class Event:
    type: ClassVar[str]
    time: str = field(default_factory=now, compare=False)

    def to_json(self) -> str:
        """The event's line, without the newline."""
        return json_line({"schema": SCHEMA, "type": self.type, "time": self.time, **vars(self)})

    def to_dict(self) -> dict[str, Any]:
        """The event as plain JSON values."""
        plain: dict[str, Any] = json.loads(self.to_json())
        return plain


@valueclass(frozen=True)
class NetworkSummary:
    mode: str
    allow: tuple[str, ...]
    enforced: bool


@valueclass(frozen=True)
class AuthSummary:
    source: str
    shielded: bool
    service: str | None = None
    host: str | None = None
    origin: str | None = None


@valueclass(frozen=True)
class LimitSummary:
    resource: Resource
    #: In bytes, or in processes and threads.
    max: int
    enforced_by: Literal["cgroup", "polling"]


@valueclass(frozen=True, kw_only=True)
class Start(Event):
    type = "start"
    runtime: str
    sandbox: str
    network: NetworkSummary
    deny_read: tuple[str, ...]
    model: str | None
    cwd: str
    argv: tuple[str, ...]
    env: tuple[str, ...]
    auth: AuthSummary
    resource_limits: tuple[LimitSummary, ...] = ()
    run_id: str | None = None


@valueclass(frozen=True, kw_only=True)
class Prompt(Event):
    type = "prompt"
    text: str
    images: tuple[str, ...]


@valueclass(frozen=True, kw_only=True)
class ToolStart(Event):
    type = "tool_start"
    id: str
    parent: str | None
    name: str
    summary: str


@valueclass(frozen=True, kw_only=True)
class Tool(Event):
    type = "tool"
    id: str
    parent: str | None
    name: str
    summary: str
    denied: bool
    error: bool | None


@valueclass(frozen=True, kw_only=True)
class Text(Event):
    type = "text"
    parent: str | None
    text: str


@valueclass(frozen=True, kw_only=True)
class Usage(Counts, Event):
    type = "usage"
    parent: str | None
    model: str | None
    context_tokens: int | None


@valueclass(frozen=True, kw_only=True)
class SubagentStart(Event):
    type = "subagent_start"
    id: str
    parent: str | None
    number: int
    kind: str
    model: str | None
    description: str


@valueclass(frozen=True, kw_only=True)
class SubagentEnd(Event):
    type = "subagent_end"
    id: str
    status: Literal["finished", "failed", "interrupted"]
    duration_ms: int
    usage: Totals


@valueclass(frozen=True, kw_only=True)
class Network(Event):
    type = "network"
    host: str
    port: int
    allowed: bool
    reason: Literal["not_allowed", "private_address"] | None

    @property
    def target(self) -> str:
        """The host and port, as `--allow-host` takes them."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@valueclass(frozen=True, kw_only=True)
class ModelCall(Counts, Event):
    type = "model_call"
    requested_model: str | None
    model: str | None
    status: int
    duration_ms: int
    parent: str | None = None
    failure: str | None = None


@valueclass(frozen=True, kw_only=True)
class Notice(Event):
    type = "warning"
    message: str


@valueclass(frozen=True, kw_only=True)
class End(Event):
    type = "end"
    status: Status
    exit_code: int | None = None
    detail: str = ""
    duration_ms: int = 0
    usage: Totals = field(default_factory=Totals)
    result: str | None = None
    session_id: str | None = None
    failure: str | None = None
    retry_after_s: float | None = None
    usage_source: Literal["gateway", "runtime"] = "runtime"
    model_receipt_status: ReceiptStatus = "not-observable"
    output: Any = None
    model_receipt_detail: str = ""
    #: The resource whose limit ended the run.
    resource_limit: Resource | None = None
    #: None for a run that never started.
    run_id: str | None = None
