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
from agentrun.gateway.http.address import parse_base_url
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

_Response = tuple[h11.Response, h11.Data, h11.EndOfMessage]


@dataclass
class Relay:
    spec: GatewaySpec
    dialect: Dialect
    upstream: Upstream
    usage: UsageTracker
    warn: Callable[[str], None]
    call: FilteredRequest
    client: Connection
    _permit: CallPermit | None = None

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
            if early := await self.client.reader.read(1):
                self.client.state.receive_data(early)
                return
        complete = self._permit is not None and self._permit.reading.complete
        deadline.reschedule(asyncio.get_running_loop().time() + (_DRAIN_S if complete else 0))

    async def _run_with_retries(self) -> None:
        waited = 0.0
        for retry in range(MAX_RETRIES + 1):
            self.usage.check_running()
            credential = await self._credential()
            async with self.usage.permit(self.call) as self._permit:
                error = await self._forward(self._permit, credential)
            if error is None:
                return
            pause = self._retry_delay(self._permit.fault, retry)
            if pause is None or (waited := waited + pause) > faults.LONG_RESET_S:
                await self._send(*error)
                return
            await asyncio.sleep(pause)

    async def _credential(self) -> Credential:
        if self.spec.script is not None:
            return _NO_CREDENTIAL
        try:
            credential = await self.spec.credential()
            secret = credential.secret.strip()
            if not (secret.isascii() and secret.isprintable()):
                raise Rejected("the key contains an invalid character; copy it again")
        except Rejected as error:
            self.usage.fail(Failure("auth", str(error)))
            raise Refusal(401, str(error)) from None
        return replace(credential, secret=secret)

    def _retry_delay(self, fault: faults.Fault | None, retry: int) -> float | None:
        if not fault or not fault.transient or retry == MAX_RETRIES or self.call.route != "answer":
            return None
        # Jitter stops parallel runs from all retrying at the same moment.
        backoff: float = self.spec.retry_pause_s * 2**retry * random.uniform(0.75, 1)
        return max(backoff, fault.failure.retry_after_s or 0)

    async def _forward(self, permit: CallPermit, credential: Credential) -> _Response | None:
        """Send the call once. Stream a successful answer to the agent, or return the error."""
        scrubber = Scrubber(credential.secret)
        key = {credential.header.lower(): (credential.prefix + credential.secret).strip()}
        try:
            keyed = replace(self.call, headers={**self.call.headers, **key})
            async with self.upstream.send(keyed) as response:
                permit.status = response.status
                passed = {k: v for k, v in response.headers.items() if k not in _WITHHELD}
                response = replace(response, headers=scrubber.headers(passed))
                if permit.accepted:
                    await self._stream(permit, response, scrubber)
                    return None
                return await self._read_error(permit, response, scrubber)
        except OSError as error:
            permit.status = 502
            permit.fault = faults.of_connection(parse_base_url(self.spec.base_url).authority, error)
            return self._gateway_error(permit.fault)

    async def _read_error(
        self, permit: CallPermit, response: UpstreamResponse, scrubber: Scrubber
    ) -> _Response:
        data = bytearray()
        with suppress(OSError, CodingError):  # the status is enough to classify the error
            async with asyncio.timeout(_ERROR_WAIT_S):
                async for chunk in response.body:
                    data += scrubber.chunk(chunk)
                    if len(data) > _MAX_ERROR_BYTES:
                        break
                else:
                    data += scrubber.held
        body = scrubber.error(bytes(data))
        permit.fault = faults.of_status(response.status, response.headers, body)
        if response.status < 400:  # to follow a redirect would hand the key to another server
            return self._gateway_error(permit.fault)
        return _response(response.status, response.headers, body)

    def _gateway_error(self, fault: faults.Fault) -> _Response:
        body = self.dialect.error(502, f"agentrun: {fault.failure.detail}")
        return _response(502, {"content-type": "application/json"}, json.dumps(body).encode())

    async def _stream(
        self, permit: CallPermit, response: UpstreamResponse, scrubber: Scrubber
    ) -> None:
        reading, broken = permit.reading, None
        meter = Meter(self.dialect, reading)
        # The body is sent in chunks, which a 204 may not have.
        status = 200 if response.status == 204 else response.status
        await self._send(response_head(status, response.headers))
        try:
            async for chunk in response.body:
                # Meter first: the agent may react to this chunk with its next call.
                meter.feed(chunk := scrubber.chunk(chunk))
                await self._send(h11.Data(scrubber.error(chunk) if reading.error else chunk))
            meter.feed(scrubber.held)
            await self._send(h11.Data(scrubber.held))
        except OSError:
            broken = faults.CUT
        except CodingError as error:
            broken = faults.Fault(Failure("protocol", f"{error}; check --base-url"))
        finally:  # also when the call is cancelled, which is not a fault
            meter.close()
            if reading.has_ended:
                permit.fault, broken = faults.of_reading(reading), None
        if not reading.has_ended and self.call.route == "answer":
            permit.fault = broken or faults.of_reading(reading)
        if broken := broken or (permit.fault if permit.fault is faults.CUT else None):
            # Send no final chunk, so that the agent also sees an incomplete answer.
            self.warn(broken.failure.detail)
        else:
            await self._send(_END)

    async def _send(self, *events: h11.Event) -> None:
        if not self.client.writer.is_closing():
            with suppress(OSError):  # `_watch_client` handles a disconnect
                await self.client.send(*events)


def _response(status: int, headers: Mapping[str, str], body: bytes) -> _Response:
    head = response_head(status, {**headers, "content-length": str(len(body))})
    return head, h11.Data(body), _END
