"""Forwards one call to the upstream and streams the answer back, waiting out an outage.

An error response is read in full so that it can be classified. A successful one is held back until
it has content, because an overload often comes as its first or second event. After that the call
cannot be retried, since the agent already has part of the answer.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from agentrun.errors import Rejected
from agentrun.gateway import faults
from agentrun.gateway.conversation.tracker import Recording
from agentrun.gateway.held_response import HeldResponse
from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.http.scrub import Scrubber
from agentrun.gateway.metering.meter import Meter
from agentrun.gateway.metering.usage import CallPermit, UsageTracker
from agentrun.gateway.protocols.base import Dialect
from agentrun.gateway.request_filter import FilteredRequest
from agentrun.gateway.retries import RetryPolicy, Tries
from agentrun.gateway.spec import Credential, GatewaySpec
from agentrun.gateway.upstreams.base import Upstream, UpstreamResponse, read_error_body
from agentrun.network.compression import CodingError
from agentrun.network.http import Connection, Refusal
from agentrun.plugin import Failure

# Usage may follow the last event that an agent waits for.
_DRAIN_S = 2.0
_WITHHELD = ("set-cookie", "alt-svc", "location")
_NO_CREDENTIAL = Credential("authorization", "", "")


@dataclass
class Relay:
    spec: GatewaySpec
    upstream: Upstream
    usage: UsageTracker
    retries: RetryPolicy
    warn: Callable[[str], None]
    dialect: Dialect
    call: FilteredRequest
    client: Connection
    #: Starts the recording of one try.
    record: Callable[[], Recording]
    _permit: CallPermit | None = None
    _tries: Tries = field(default_factory=Tries)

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
        except Rejected as error:
            self.usage.fail(Failure("auth", str(error)))
            raise Refusal(401, str(error)) from None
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
        while True:
            self.usage.check_running()
            credential, answer = await self._credential(), HeldResponse(self.client)
            async with self.usage.permit(self.call, self.record) as self._permit:
                await self._forward(self._permit, credential, answer)
                pause = self._retry_delay(self._permit, answer)
            if pause is None:
                await answer.release()
                return
            await asyncio.sleep(pause)

    async def _credential(self) -> Credential:
        if self.spec.script is not None:
            return _NO_CREDENTIAL
        credential = await self.spec.credential()
        secret = credential.secret.strip()
        if not (secret.isascii() and secret.isprintable()):
            raise Rejected("the key contains an invalid character; copy it again")
        return replace(credential, secret=secret)

    def _retry_delay(self, permit: CallPermit, answer: HeldResponse) -> float | None:
        """The pause before the next try, or None if the agent gets this answer."""
        fault = permit.fault
        if self.call.route != "answer":
            return None
        if not fault or (not fault.transient and fault.kind != "network"):
            self.retries.end_outage()
        if not fault or not fault.transient or answer.released:
            return None
        decision = self.retries.after(fault, self._tries, permit.started, time.monotonic())
        if isinstance(decision, faults.Fault):
            permit.fault = decision
            return None
        permit.is_retried = True
        return decision

    async def _forward(
        self, permit: CallPermit, credential: Credential, answer: HeldResponse
    ) -> None:
        """Send the call once, and record its result in the permit."""
        scrubber, headers = Scrubber(credential.secret), dict(self.call.headers)
        if credential.secret:
            headers[credential.header.lower()] = credential.prefix + credential.secret
        silence = asyncio.timeout(self.spec.stall_s)
        try:
            async with silence, self.upstream.send(replace(self.call, headers=headers)) as response:
                self.retries.reached, permit.status = True, response.status
                passed = {k: v for k, v in response.headers.items() if k not in _WITHHELD}
                response = replace(response, headers=scrubber.headers(passed))
                if permit.accepted:
                    permit.headers = response.headers
                    await self._stream(permit, response, scrubber, answer, silence)
                else:
                    silence.reschedule(None)
                    await self._read_error(permit, response, scrubber, answer)
        except OSError as error:
            if silence.expired():
                self._end_silent_call(permit, answer)
            else:
                host = parse_base_url(self.spec.base_url).authority
                permit.status = 502
                self._fail(permit, answer, 502, faults.of_connection(host, error))
        finally:
            answer.stop_timer()

    def _end_silent_call(self, permit: CallPermit, answer: HeldResponse) -> None:
        fault, self.retries.reached = faults.of_silence(self.spec.stall_s), True
        if permit.reading.has_ended:
            answer.end()
        elif answer.released:
            permit.fault = fault
            self.warn(fault.failure.detail)
        else:
            permit.status = permit.status if permit.accepted else 504
            self._fail(permit, answer, 504, fault)

    def _fail(
        self, permit: CallPermit, answer: HeldResponse, status: int, fault: faults.Fault
    ) -> None:
        """Answer with the gateway's own error."""
        permit.fault = fault
        answer.set_json(status, self.dialect.error(status, f"agentrun: {fault.failure.detail}"))

    async def _read_error(
        self,
        permit: CallPermit,
        response: UpstreamResponse,
        scrubber: Scrubber,
        answer: HeldResponse,
    ) -> None:
        body = scrubber.error(await read_error_body(scrubber.stream(response.body)))
        permit.fault = faults.of_status(response.status, response.headers, body)
        if response.status < 400:  # to follow a redirect would hand the key to another server
            self._fail(permit, answer, 502, permit.fault)
        else:
            answer.set(response.status, response.headers, body)

    async def _stream(
        self,
        permit: CallPermit,
        response: UpstreamResponse,
        scrubber: Scrubber,
        answer: HeldResponse,
        silence: asyncio.Timeout,
    ) -> None:
        reading, broken, clock = permit.reading, None, asyncio.get_running_loop().time
        record = permit.recording.read if permit.recording else None
        meter = Meter(self.dialect, reading, on_event=record)
        is_metered = self.call.route == "answer"
        answer.begin(response.status, response.headers, self.spec.hold_s if is_metered else 0)
        try:
            silence.reschedule(clock() + self.spec.stall_s)
            async for chunk in response.body:
                silence.reschedule(None)  # a slow reader is not the service's silence
                # Meter first: the agent may react to this chunk with its next call.
                meter.feed(chunk := scrubber.chunk(chunk))
                chunk = scrubber.error(chunk) if reading.error else chunk
                await answer.write(chunk, release=reading.has_content or reading.ended_well)
                silence.reschedule(clock() + self.spec.stall_s)
            silence.reschedule(None)
            meter.feed(scrubber.held)
            await answer.write(scrubber.held)
            permit.was_read_in_full = True
        except OSError:
            broken = faults.CUT
        except CodingError as error:
            broken = faults.Fault("protocol", str(error), "check --base-url")
        finally:  # also when the call is cancelled, which is not a fault
            meter.close()
            if reading.has_ended:
                permit.fault, broken = faults.of_reading(reading), None
        if not reading.has_ended and is_metered:
            permit.fault = broken or faults.of_reading(reading)
        if reading.stop and reading.stop.kind == "unknown":
            reason = f"{reading.stop.reason!r:.60}"
            self.warn(f"the model stopped for the unknown reason {reason}, which counts as normal")
        if broken := broken or (permit.fault if permit.fault is faults.CUT else None):
            self.warn(broken.failure.detail)
        else:
            answer.end()
