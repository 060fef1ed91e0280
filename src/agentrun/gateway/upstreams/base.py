"""The interface of an upstream: a model service's server, or the scripted model."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import field
from typing import Protocol

from agentrun._base.valueclass import valueclass
from agentrun.network.compression import CodingError
from agentrun.plugin import Service

_MAX_ERROR_BYTES = 1 << 20
_ERROR_WAIT_S = 5.0


@valueclass()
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


@valueclass()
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


async def read_error_body(body: AsyncIterator[bytes]) -> bytes:
    """Read as much of an error's body as comes soon, up to about 1 MiB."""
    data = bytearray()
    with suppress(OSError, CodingError):  # the status is enough to classify the error
        async with asyncio.timeout(_ERROR_WAIT_S):
            async for chunk in body:
                data += chunk
                if len(data) > _MAX_ERROR_BYTES:
                    break
    return bytes(data)
