"""Carries one call to the upstream and its answer back, trying again after a short outage.

An error is read whole, so that it can be judged. A good answer passes piece by piece, and once
it has begun it is never retried: the agent already holds a part of it.
"""

import asyncio
import json
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import h11

from agentrun._base.valueclass import valueclass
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


@valueclass()
class Setup:
    """What all calls of a run share."""

    spec: GatewaySpec
    dialect: Dialect
    upstream: Upstream
    #: The upstream's name, for messages.
    host: str
    account: UsageTracker
    warn: Callable[[str], None]


@valueclass()
class _Error:
    status: int
    headers: Mapping[str, str]
    body: bytes


class Relay:
    def __init__(self, setup: Setup, call: FilteredRequest, client: Connection) -> None:
        self._setup = setup
        self._call = call
        self._client = client
        self._attempt: CallPermit | None = None

    async def run(self) -> None:
        """Returns when the agent is answered or gone. Raises `Refusal`."""
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                watcher = asyncio.create_task(self._watch(deadline))
                try:
                    await self._carry()
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            await asyncio.wait([watcher])  # it must let go of the reader

    async def _watch(self, deadline: asyncio.Timeout) -> None:
        """An agent that hangs up stops the call, and with it the bill."""
        with suppress(OSError):
            if early := await self._client.reader.read(1):
                self._client.state.receive_data(early)
                return
        complete = self._attempt is not None and self._attempt.reading.complete
        deadline.reschedule(asyncio.get_running_loop().time() + (_DRAIN_S if complete else 0))

    async def _carry(self) -> None:
        account, waited = self._setup.account, 0.0
        for retry in range(MAX_RETRIES + 1):
            account.check_running()
            credential = await self._credential()
            async with account.attempt(self._call) as self._attempt:
                error = await self._try(self._attempt, credential)
            if error is None:
                return
            pause = self._pause(self._attempt.fault, retry)
            if pause is None or (waited := waited + pause) > faults.LONG_RESET_S:
                break
            await asyncio.sleep(pause)
        assert error is not None
        headers = {**error.headers, "content-length": str(len(error.body))}
        await self._send(response_head(error.status, headers), h11.Data(error.body), _END)

    async def _credential(self) -> Credential:
        if self._setup.spec.script is not None:
            return _NO_CREDENTIAL
        try:
            credential = await self._setup.spec.credential()
            secret = credential.secret.strip()
            if not (secret.isascii() and secret.isprintable()):
                raise Rejected("the key holds a character that no key has; copy it again")
        except Rejected as error:
            self._setup.account.give_up(Failure("auth", str(error)))
            raise Refusal(401, str(error)) from None
        return replace(credential, secret=secret)

    def _pause(self, fault: faults.Fault | None, retry: int) -> float | None:
        if not fault or not fault.transient or retry == MAX_RETRIES or self._call.route != "answer":
            return None
        # The spread keeps parallel runs from coming back all at once.
        backoff: float = self._setup.spec.retry_pause_s * 2**retry * random.uniform(0.75, 1)
        return max(backoff, fault.failure.retry_after_s or 0)

    async def _try(self, attempt: CallPermit, credential: Credential) -> _Error | None:
        """Passes a good answer on, or returns the error for the agent."""
        request, scrubber = self._call.request, Scrubber(credential.secret)
        key = {credential.header.lower(): (credential.prefix + credential.secret).strip()}
        try:
            keyed = replace(request, headers={**request.headers, **key})
            async with self._setup.upstream.send(keyed) as response:
                attempt.status = response.status
                passed = {k: v for k, v in response.headers.items() if k not in _WITHHELD}
                response = replace(response, headers=scrubber.headers(passed))
                if attempt.accepted:
                    await self._pass(attempt, response, scrubber)
                    return None
                return await self._read_error(attempt, response, scrubber)
        except OSError as error:
            attempt.status = 502
            attempt.fault = faults.of_connection(self._setup.host, error)
            return self._own_error(attempt.fault)

    async def _read_error(
        self, attempt: CallPermit, response: UpstreamResponse, scrubber: Scrubber
    ) -> _Error:
        data = bytearray()
        with suppress(OSError, CodingError):  # the status alone still tells the kind
            async with asyncio.timeout(_ERROR_WAIT_S):
                async for chunk in response.body:
                    data += scrubber.chunk(chunk)
                    if len(data) > _MAX_ERROR_BYTES:
                        break
                else:
                    data += scrubber.rest()
        body = scrubber.error(bytes(data))
        attempt.fault = faults.of_status(response.status, response.headers, body)
        if response.status < 400:  # to follow a redirect would hand the key to another server
            return self._own_error(attempt.fault)
        return _Error(response.status, response.headers, body)

    def _own_error(self, fault: faults.Fault) -> _Error:
        body = self._setup.dialect.error(502, f"agentrun: {fault.failure.detail}")
        return _Error(502, {"content-type": "application/json"}, json.dumps(body).encode())

    async def _pass(
        self, attempt: CallPermit, response: UpstreamResponse, scrubber: Scrubber
    ) -> None:
        reading, broken = attempt.reading, None
        meter = Meter(self._setup.dialect, reading)
        # The body is sent in chunks, which a 204 may not have.
        status = 200 if response.status == 204 else response.status
        await self._send(response_head(status, response.headers))
        try:
            async for chunk in response.body:
                # Read first: the agent may answer this piece with its next call.
                meter.feed(chunk := scrubber.chunk(chunk))
                await self._send(h11.Data(scrubber.error(chunk) if reading.error else chunk))
            meter.feed(scrubber.rest())
            await self._send(h11.Data(scrubber.rest()))
        except OSError:
            broken = faults.CUT
        except CodingError as error:
            broken = faults.Fault(Failure("protocol", f"{error}; check --base-url"))
        finally:  # also when the call is given up, which is no fault
            meter.close()
            if reading.has_ended:
                attempt.fault, broken = faults.of_reading(reading), None
        if not reading.has_ended and self._call.route == "answer":
            attempt.fault = broken or faults.of_reading(reading)
        if broken := broken or (attempt.fault if attempt.fault is faults.CUT else None):
            # Left without its end, the answer is as broken for the agent as it was for us.
            self._setup.warn(broken.failure.detail)
        else:
            await self._send(_END)

    async def _send(self, *events: h11.Event) -> None:
        if not self._client.writer.is_closing():
            with suppress(OSError):  # the watcher sees it too, and decides
                await self._client.send(*events)
