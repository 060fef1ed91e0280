"""The HTTP server that an agent uses as its model service. It runs on one event loop."""

import json
import socket
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

import h11

from agentrun._base.sanitize import one_line
from agentrun.events import Event, Notice
from agentrun.gateway.conversation.tracker import Conversations, Recording
from agentrun.gateway.http.server import header_map, listen, read_body
from agentrun.gateway.metering.usage import GatewayReport, UsageTracker
from agentrun.gateway.protocols import DIALECTS
from agentrun.gateway.protocols.base import Dialect
from agentrun.gateway.relay import Relay
from agentrun.gateway.request_filter import RequestFilter
from agentrun.gateway.retries import RetryPolicy
from agentrun.gateway.spec import GatewaySpec
from agentrun.gateway.upstreams.base import Upstream
from agentrun.gateway.upstreams.service import ServiceUpstream
from agentrun.network.http import MAX_HEAD_BYTES, Connection, Refusal
from agentrun.plugin import Failure
from agentrun.transcript.recorder import Recorder

_MAX_WARNINGS = 20
_MAX_REFUSING = 16  # this many connections over the limit get an error; the rest are just closed


class Gateway:
    """`emit` gets `model_call` and `warning` events. `stop` is called once, to end the run now."""

    def __init__(
        self,
        spec: GatewaySpec,
        emit: Callable[[Event], None],
        stop: Callable[[], None],
        recorder: Recorder | None = None,
    ) -> None:
        #: The number of calls that are waiting for the model or streaming from it.
        self.in_flight = 0
        self._capacity = spec.capacity
        self._emit = emit
        self._dialect = dialect = DIALECTS[spec.service.protocol]
        self._usage = UsageTracker(spec, emit, stop)
        self._filter = RequestFilter(spec, dialect, self._warn)
        self._conversations = Conversations(
            recorder or Recorder(), knows_subagents=bool(spec.subagent_headers)
        )
        self._upstream = _upstream(spec, dialect)
        retries = RetryPolicy(spec.retry_for_s, spec.retry_pause_s, self._notify)
        self._relay = partial(Relay, spec, self._upstream, self._usage, retries, self._warn)
        self._connections = 0
        self._held_bytes = 0
        self._warned: set[str] = set()

    async def serve(self, listener: socket.socket) -> None:
        """Serve until cancelled, then close the listener and every connection."""
        most = self._capacity.connections + _MAX_REFUSING
        with closing(self._upstream):
            await listen(listener, self._serve_client, most=most)

    def report(self) -> GatewayReport:
        return self._usage.report()

    async def _serve_client(self, client: Connection) -> None:
        if self._connections >= self._capacity.connections:
            cause = f"more than {self._capacity.connections} connections are open"
            await self._refuse(client, Refusal(503, f"{cause}; close some and try again"))
            return
        self._connections += 1
        try:
            while isinstance(head := await client.next_event(), h11.Request):
                await self._serve_request(client, head)
                if not client.next_cycle():
                    break
        except Refusal as refusal:
            await self._refuse(client, refusal)
        except h11.RemoteProtocolError as error:
            if not client.reader.at_eof():
                await self._refuse(client, _malformed(error))
        except OSError:
            raise
        except Exception as error:  # otherwise the agent would keep retrying and nobody see why
            self._usage.fail(Failure("protocol", f"the gateway failed ({error!r:.200})"))
        finally:
            self._connections -= 1

    async def _serve_request(self, client: Connection, head: h11.Request) -> None:
        call = self._filter.check_head(head.method.decode(), head.target.decode(), header_map(head))
        held = 0

        def reserve(size: int) -> None:
            nonlocal held
            held += size
            self._held_bytes += size
            if self._held_bytes > self._capacity.held_bytes:
                raise Refusal(503, "too many large requests are in flight; send fewer at once")

        try:
            limit = self._capacity.request_bytes
            call = self._filter.add_body(call, await read_body(client, head, limit, reserve))
            agent = self._conversations.read_request(call) if call.route == "answer" else None
            call = replace(call, parsed={})
            record = partial(Recording, self._conversations, call, agent)
            self.in_flight += 1
            try:
                await self._relay(DIALECTS[call.protocol], call, client, record).run()
            finally:
                self.in_flight -= 1
        finally:
            self._held_bytes -= held

    async def _refuse(self, client: Connection, refusal: Refusal) -> None:
        # CLIs probe paths that they can do without, and the end of a run has its own event.
        if refusal.status != 404 and not self._usage.is_ending:
            self._warn(f"the gateway refused a request: {refusal}")
        body = self._dialect.error(refusal.status, f"agentrun: {refusal}")
        await client.refuse(refusal.status, json.dumps(body).encode(), "application/json")

    def _warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(message)
            self._notify(message)

    def _notify(self, message: str) -> None:
        self._emit(Notice(message=one_line(message)))


def _upstream(spec: GatewaySpec, dialect: Dialect) -> Upstream:
    if spec.script is None:
        return ServiceUpstream(spec)
    from agentrun.gateway.scripted.model import ScriptedModel

    return ScriptedModel(spec.script, dialect)


def _malformed(error: h11.RemoteProtocolError) -> Refusal:
    if error.error_status_hint == 431:
        return Refusal(431, f"the headers are over {MAX_HEAD_BYTES // 1024} KiB; send fewer")
    return Refusal(error.error_status_hint, "the request is not valid HTTP/1.1")
