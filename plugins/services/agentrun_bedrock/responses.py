"""Converts InvokeModel's responses to the Messages protocol."""

import base64
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from agentrun.plugin import count, text
from agentrun.plugin.backend import Decoder
from agentrun_clouds.backend import Body, encode

_MAX_BODY_BYTES = 1 << 20
_BINARY = ("application/vnd.amazon.eventstream", "application/octet-stream", "")
#: By the exception's name in lower case. Any other is an `api_error`.
_ERROR_TYPES = {
    "accessdeniedexception": "permission_error",
    "expiredtokenexception": "authentication_error",
    "incompletesignatureexception": "authentication_error",
    "invalidsignatureexception": "authentication_error",
    "modelnotreadyexception": "overloaded_error",
    "resourcenotfoundexception": "not_found_error",
    "servicequotaexceededexception": "billing_error",
    "serviceunavailableexception": "overloaded_error",
    "throttlingexception": "rate_limit_error",
    "unrecognizedclientexception": "authentication_error",
    "validationexception": "invalid_request_error",
}


def choose_decoder(path: str, status: int, headers: Mapping[str, str]) -> Decoder | None:
    """Return None for a body that needs no change, such as a proxy's own error page."""
    if not path.startswith("/model/"):
        return None
    if status >= 300:
        name = headers.get("x-amzn-errortype", "").partition(":")[0]
        return _JsonDecoder(partial(_error, name)) if name else None
    if path.endswith("/count-tokens"):
        return _JsonDecoder(lambda body: {"input_tokens": count(body, "inputTokens")})
    is_binary = headers.get("content-type", "").partition(";")[0] in _BINARY
    return EventStreamDecoder() if path.endswith("-stream") and is_binary else None


class EventStreamDecoder:
    """Converts AWS's binary event stream to server-sent events."""

    content_type = "text/event-stream"

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()
        self._pending_bytes = 0

    def feed(self, chunk: bytes) -> bytes:
        self._buffer.add_data(chunk)
        self._pending_bytes += len(chunk)
        try:
            return b"".join(map(self._convert, self._buffer))
        except Exception as error:  # botocore raises several kinds for a malformed frame
            raise ValueError(f"it is not an AWS event stream ({error!r:.200})") from None

    def close(self) -> bytes:
        if self._pending_bytes:
            raise ValueError("the event stream ends inside a frame")
        return b""

    def _convert(self, frame: Any) -> bytes:
        self._pending_bytes -= frame.prelude.total_length
        match frame.headers:
            case {":exception-type": name}:
                event = _error(name, json.loads(frame.payload))
            case {":error-code": name}:
                event = _error(name, {"message": frame.headers.get(":error-message")})
            case {":event-type": "chunk"}:
                event = json.loads(base64.b64decode(json.loads(frame.payload)["bytes"]))
            case _:
                return b""
        if not event["type"].isidentifier():
            raise ValueError("an event has no valid type")
        return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), encode(event))


class _JsonDecoder:
    content_type = "application/json"

    def __init__(self, convert: Callable[[Body], Body]) -> None:
        self._convert = convert
        self._data = b""

    def feed(self, chunk: bytes) -> bytes:
        self._data += chunk
        if len(self._data) > _MAX_BODY_BYTES:
            raise ValueError("it is over 1 MiB")
        return b""

    def close(self) -> bytes:
        with suppress(ValueError, RecursionError):
            if isinstance(body := json.loads(self._data), dict):
                return encode(self._convert(body))
        return self._data


def _error(name: str, body: Body) -> Body:
    message = f"{name}: {text(body, 'message') or text(body, 'Message') or 'no message'}"
    kind = _ERROR_TYPES.get(name.lower(), "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}
