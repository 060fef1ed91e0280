"""Whatever answers a model call: a provider's server, or the scripted model."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import field
from typing import Protocol

from agentrun.valueclass import valueclass


@valueclass()
class Request:
    method: str
    #: Below the base URL.
    path: str
    query: str = ""
    #: With names in lower case.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)


@valueclass()
class Response:
    status: int
    #: With names in lower case, and nothing about framing or coding.
    headers: Mapping[str, str]
    #: Decoded, as it arrives. It raises `OSError` if it breaks off.
    body: AsyncIterator[bytes]


class Upstream(Protocol):
    def send(self, request: Request) -> AbstractAsyncContextManager[Response]:
        """The answer, to be read inside the block. `OSError` if none begins."""

    def close(self) -> None:
        """Lets go of idle connections."""
