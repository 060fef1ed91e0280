"""Forwards one call to the upstream and streams the answer back, retrying after a short outage.

An error response is read in full so that it can be classified. A successful one is streamed, and
is never retried once it has begun, because the agent already has part of it.
"""

import asyncio
import json
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import h11

from agentrun.errors import Rejected
from agentrun.gateway import faults
from agentrun.gateway.http.compression import CodingError
from agentrun.gateway.http.scrub import Scrubber
from agentrun.gateway.http.server import Refusal, response_head
from agentrun.gateway.metering.meter import Meter
from agentrun.gateway.metering.usage import CallPermit, UsageTracker
from agentrun.gateway.protocols.base import Dialect
from agentrun.gateway.request_filter import FilteredRequest
from agentrun.gateway.spec import Credential, GatewaySpec
from agentrun.gateway.upstreams.base import Upstream, UpstreamResponse
from agentrun.network.http import Connection
from agentrun.plugin import Failure

MAX_RETRIES = 3
_MAX_ERROR_BYTES = 1 << 20
_ERROR_WAIT_S = 5.0
# Usage may follow the last event that an agent waits for.
_DRAIN_S = 2.0
_WITHHELD = ("set-cookie", "alt-svc", "location")
_END = h11.EndOfMessage()
_NO_CREDENTIAL = Credential("authorization", "", "")


@dataclass(frozen=True)
class RelayContext:
    """The objects that all calls of a run share."""

    spec: GatewaySpec
    dialect: Dialect
    upstream: Upstream
    #: The upstream's name, for messages.
    host: str
    usage: UsageTracker
    warn: Callable[[str], None]


@dataclass(frozen=True)
class _ErrorResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes


class Relay:
    def __init__(self, context: RelayContext, call: FilteredRequest, client: Connection) -> None:
        self._context = context
        self._call = call
        self._client = client
        self._permit: CallPermit | None = None

    async def run(self) -> None:
        """Return when the agent has its answer or has disconnected. Raises `Refusal`."""
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                watcher = asyncio.create_task(self._watch_client(deadline))
                try:
                    await self._run_with_retries()
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            await asyncio.wait([watcher])  # it must release the reader

    async def _watch_client(self, deadline: asyncio.Timeout) -> None:
        """Cancel the call when the agent disconnects, so that it costs nothing more."""
        with suppress(OSError):
            if early := await self._client.reader.read(1):
                self._client.state.receive_data(early)
                return
        complete = self._permit is not None and self._permit.reading.complete
        deadline.reschedule(asyncio.get_running_loop().time() + (_DRAIN_S if complete else 0))

    async def _run_with_retries(self) -> None:
        usage, waited = self._context.usage, 0.0
        for retry in range(MAX_RETRIES + 1):
            usage.check_running()
            credential = await self._credential()
            async with usage.permit(self._call) as self._permit:
                error = await self._forward(self._permit, credential)
            if error is None:
                return
            pause = self._retry_delay(self._permit.fault, retry)
            if pause is None or (waited := waited + pause) > faults.LONG_RESET_S:
                break
            await asyncio.sleep(pause)
        assert error is not None
        headers = {**error.headers, "content-length": str(len(error.body))}
        await self._send(response_head(error.status, headers), h11.Data(error.body), _END)

    async def _credential(self) -> Credential:
        if self._context.spec.script is not None:
            return _NO_CREDENTIAL
        try:
            credential = await self._context.spec.credential()
            secret = credential.secret.strip()
            if not (secret.isascii() and secret.isprintable()):
                raise Rejected("the key contains an invalid character; copy it again")
        except Rejected as error:
            self._context.usage.fail(Failure("auth", str(error)))
            raise Refusal(401, str(error)) from None
        return replace(credential, secret=secret)

    def _retry_delay(self, fault: faults.Fault | None, retry: int) -> float | None:
        if not fault or not fault.transient or retry == MAX_RETRIES or self._call.route != "answer":
            return None
        # Jitter stops parallel runs from all retrying at the same moment.
        backoff: float = self._context.spec.retry_pause_s * 2**retry * random.uniform(0.75, 1)
        return max(backoff, fault.failure.retry_after_s or 0)

    async def _forward(self, permit: CallPermit, credential: Credential) -> _ErrorResponse | None:
        """Send the call once. Stream a successful answer to the agent, or return the error."""
        request, scrubber = self._call.request, Scrubber(credential.secret)
        key = {credential.header.lower(): (credential.prefix + credential.secret).strip()}
        try:
            keyed = replace(request, headers={**request.headers, **key})
            async with self._context.upstream.send(keyed) as response:
                permit.status = response.status
                passed = {k: v for k, v in response.headers.items() if k not in _WITHHELD}
                response = replace(response, headers=scrubber.headers(passed))
                if permit.accepted:
                    await self._stream(permit, response, scrubber)
                    return None
                return await self._read_error(permit, response, scrubber)
        except OSError as error:
            permit.status = 502
            permit.fault = faults.of_connection(self._context.host, error)
            return self._gateway_error(permit.fault)

    async def _read_error(
        self, permit: CallPermit, response: UpstreamResponse, scrubber: Scrubber
    ) -> _ErrorResponse:
        data = bytearray()
        with suppress(OSError, CodingError):  # the status is enough to classify the error
            async with asyncio.timeout(_ERROR_WAIT_S):
                async for chunk in response.body:
                    data += scrubber.chunk(chunk)
                    if len(data) > _MAX_ERROR_BYTES:
                        break
                else:
                    data += scrubber.rest()
        body = scrubber.error(bytes(data))
        permit.fault = faults.of_status(response.status, response.headers, body)
        if response.status < 400:  # to follow a redirect would hand the key to another server
            return self._gateway_error(permit.fault)
        return _ErrorResponse(response.status, response.headers, body)

    def _gateway_error(self, fault: faults.Fault) -> _ErrorResponse:
        body = self._context.dialect.error(502, f"agentrun: {fault.failure.detail}")
        return _ErrorResponse(502, {"content-type": "application/json"}, json.dumps(body).encode())

    async def _stream(
        self, permit: CallPermit, response: UpstreamResponse, scrubber: Scrubber
    ) -> None:
        reading, broken = permit.reading, None
        meter = Meter(self._context.dialect, reading)
        # The body is sent in chunks, which a 204 may not have.
        status = 200 if response.status == 204 else response.status
        await self._send(response_head(status, response.headers))
        try:
            async for chunk in response.body:
                # Meter first: the agent may react to this chunk with its next call.
                meter.feed(chunk := scrubber.chunk(chunk))
                await self._send(h11.Data(scrubber.error(chunk) if reading.error else chunk))
            meter.feed(scrubber.rest())
            await self._send(h11.Data(scrubber.rest()))
        except OSError:
            broken = faults.CUT
        except CodingError as error:
            broken = faults.Fault(Failure("protocol", f"{error}; check --base-url"))
        finally:  # also when the call is cancelled, which is not a fault
            meter.close()
            if reading.has_ended:
                permit.fault, broken = faults.of_reading(reading), None
        if not reading.has_ended and self._call.route == "answer":
            permit.fault = broken or faults.of_reading(reading)
        if broken := broken or (permit.fault if permit.fault is faults.CUT else None):
            # Send no final chunk, so that the agent also sees an incomplete answer.
            self._context.warn(broken.failure.detail)
        else:
            await self._send(_END)

    async def _send(self, *events: h11.Event) -> None:
        if not self._client.writer.is_closing():
            with suppress(OSError):  # `_watch_client` handles a disconnect
                await self._client.send(*events)
