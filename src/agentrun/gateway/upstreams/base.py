"""Whatever answers a model call: a provider's server, or the scripted model."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import field
from typing import Protocol

from agentrun._base.valueclass import valueclass


@valueclass()
class UpstreamRequest:
    method: str
    #: Below the base URL.
    path: str
    query: str = ""
    #: With names in lower case.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)


@valueclass()
class UpstreamResponse:
    status: int
    #: With names in lower case, and nothing about framing or coding.
    headers: Mapping[str, str]
    #: Decoded, as it arrives. It raises `OSError` if it breaks off.
    body: AsyncIterator[bytes]


class Upstream(Protocol):
    def send(self, request: UpstreamRequest) -> AbstractAsyncContextManager[UpstreamResponse]:
        """The answer, to be read inside the block. `OSError` if none begins."""

    def close(self) -> None:
        """Lets go of idle connections."""
