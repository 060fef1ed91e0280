"""The interface of an upstream: a model service's server, or the scripted model."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from agentrun.plugin import Service


@dataclass(frozen=True)
class UpstreamRequest:
    method: str
    #: Relative to the base URL.
    path: str
    query: str = ""
    #: Names are in lower case.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)
    #: The way from the base URL to where `path` starts, such as `..`.
    base: str = "."
    #: Set if the call is for one of the service's other APIs.
    api: Service | None = None


@dataclass(frozen=True)
class UpstreamResponse:
    status: int
    #: Names are in lower case. Framing and compression headers are removed.
    headers: Mapping[str, str]
    #: The decompressed stream. It raises `OSError` if it is interrupted.
    body: AsyncIterator[bytes]


class Upstream(Protocol):
    def send(self, request: UpstreamRequest) -> AbstractAsyncContextManager[UpstreamResponse]:
        """Send a request; read the response inside the block. Raises `OSError` if none comes."""

    def close(self) -> None:
        """Close idle connections."""
