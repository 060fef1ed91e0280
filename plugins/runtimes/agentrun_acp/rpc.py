"""JSON-RPC as ACP uses it: a request, a reply, and the ways in which a turn stops early."""

from collections.abc import Generator
from typing import NamedTuple

from agentrun.plugin import Failure, Json, failed, text

NEEDS_LOGIN = -32000
NO_SUCH_METHOD = -32601


class Ask(NamedTuple):
    method: str
    params: Json


#: Yields each request. It is sent the result, or `Refused` is thrown into it.
Exchange = Generator[Ask, Json, Json]


class Stop(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Refused(Stop):
    """The agent answered a request with an error."""

    def __init__(self, name: str, method: str, error: object) -> None:
        code = error.get("code") if isinstance(error, dict) else None
        self.code = code if type(code) is int else 0
        more = (text(error, "data", key) for key in ("details", "message"))
        parts = dict.fromkeys(filter(None, (text(error, "message"), text(error, "data"), *more)))
        self.reason = " ".join(": ".join(parts).split())[:500] or f"error {self.code}"
        detail = f"{name} failed at {method} ({self.reason})"
        if self.code == NEEDS_LOGIN:
            super().__init__(Failure("auth", f"{detail}; give it a key that it accepts"))
        elif self.code == NO_SUCH_METHOD:
            super().__init__(Failure("incompatible", f"{detail}; start it in its ACP mode"))
        else:  # some agents pass on the model service's HTTP status as the code
            super().__init__(failed(detail, self.code if self.code < 600 else None))


def reply(id: object, **outcome: Json) -> Json:
    return {"jsonrpc": "2.0", "id": id, **outcome}
