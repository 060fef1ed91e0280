"""A response to the agent that is held back at first, so that the call can still be retried."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress

import h11

from agentrun._base.text import MIB
from agentrun.gateway.http.server import response_head
from agentrun.gateway.protocols.base import Json
from agentrun.network.http import Connection

_MAX_HELD_BYTES = MIB


class HeldResponse:
    """The response of one try. The agent sees nothing of it until it is released."""

    def __init__(self, client: Connection) -> None:
        self.released = False
        self._client = client
        self._held: list[h11.Event] = []
        self._size = 0
        self._timer: asyncio.Task[None] | None = None

    def begin(self, status: int, headers: Mapping[str, str], release_after_s: float) -> None:
        """Start a streamed response."""
        # The body is sent in chunks, which a 204 may not have.
        self._held = [response_head(200 if status == 204 else status, headers)]
        self._timer = asyncio.create_task(self._release_after(release_after_s))

    def set(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        """Replace what is held with a whole response."""
        head = response_head(status, {**headers, "content-length": str(len(body))})
        self._held = [head, h11.Data(body), h11.EndOfMessage()]

    def set_json(self, status: int, body: Json) -> None:
        self.set(status, {"content-type": "application/json"}, json.dumps(body).encode())

    async def write(self, data: bytes, *, release: bool = False) -> None:
        self._held.append(h11.Data(data))
        self._size += len(data)
        if release or self.released or self._size > _MAX_HELD_BYTES:
            await self.release()

    def end(self) -> None:
        """Mark the stream as whole. Without this the agent sees it break off."""
        self._held.append(h11.EndOfMessage())

    async def release(self) -> None:
        """Send what is held."""
        events, self._held, self.released = self._held, [], True
        if events and not self._client.writer.is_closing():
            with suppress(OSError):  # the relay watches for a disconnect
                await self._client.send(*events)

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _release_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self.release()
