"""Keeps ended spans, and sends them from the observer's own thread.

The SDK's `BatchSpanProcessor` and `TracerProvider` start threads in every forked child. The child
that enters a sandbox's namespaces must have only one, so neither is used as it is.
"""

import logging
import os
import threading
import time
from collections import deque
from itertools import islice
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.trace import Tracer

import agentrun
from agentrun.plugin.observer import Rejected

_INTERVAL_S = 5.0
#: The default for one request and its retries. It ends before agentrun stops waiting for observers.
TIMEOUT_S = 1.5
_SPANS_PER_REQUEST, _MAX_SPANS = 512, 8192


class Exporter(SpanProcessor):
    def __init__(self) -> None:
        variable, protocol = _setting("PROTOCOL")
        if protocol not in ("", "http/protobuf"):
            fix = (
                "set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, and use the HTTP port (4318)"
            )
            raise Rejected(f"{variable}={protocol:.40} is not supported", fix=fix)
        variable, endpoint = _setting("ENDPOINT")
        if not endpoint.lower().startswith(("http://", "https://")):
            raise Rejected(f"{variable} is not a URL", fix="write it like http://localhost:4318")
        self._host = urlsplit(endpoint).netloc.rpartition("@")[2]
        self._log = _Log()
        self._otlp = OTLPSpanExporter(timeout=None if _setting("TIMEOUT")[1] else TIMEOUT_S)
        self._spans: deque[ReadableSpan] = deque(maxlen=_MAX_SPANS)
        self._dropped = self._failing = False
        self._due = time.monotonic() + _INTERVAL_S

    def new_tracer(self) -> Tracer:
        """A tracer whose spans end here. The process's global provider is left alone."""
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            own = {"service.name": "agentrun", "service.version": agentrun.__version__}
            resource = resource.merge(Resource(own))
        provider = _Provider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(self)
        tracer = provider.get_tracer("agentrun", agentrun.__version__)
        self._log.end_set_up()
        return tracer

    def on_end(self, span: ReadableSpan) -> None:
        self._dropped |= len(self._spans) == _MAX_SPANS
        self._spans.append(span)

    def send_if_due(self) -> None:
        full = len(self._spans) >= _SPANS_PER_REQUEST and not self._failing
        if full or time.monotonic() >= self._due:
            self._send()

    def flush(self) -> None:
        """Send all spans. Raises `Rejected` if some are lost, or the SDK ignored a setting."""
        self._send()
        if self._failing or self._dropped:
            fix = "check the collector, and the OTEL_EXPORTER_OTLP_* variables"
            raise Rejected(f"cannot send spans to {self._host} ({self._log.failure})", fix=fix)
        if self._log.bad_setting:
            raise Rejected(f"an OTEL_* variable was ignored ({self._log.bad_setting})")

    def _send(self) -> None:
        """Spans that could not be sent are kept for the next time."""
        self._failing, self._log.request_failure = False, ""
        while self._spans and not self._failing:
            batch = list(islice(self._spans, _SPANS_PER_REQUEST))
            self._failing = self._otlp.export(batch) != SpanExportResult.SUCCESS
            for _ in () if self._failing else batch:
                self._spans.popleft()
        self._due = time.monotonic() + _INTERVAL_S


class _Provider(TracerProvider):
    def _handle_fork(self) -> None:
        """Do nothing: a child sets up its own provider, if it needs one."""


class _Log(logging.Handler):
    """Takes what the SDK logs on this thread, which would otherwise go to stderr."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread, self._setting_up = threading.get_ident(), True
        self.bad_setting = self.request_failure = ""
        self.failure = "no reason given"
        logging.getLogger("opentelemetry").addHandler(self)

    def end_set_up(self) -> None:
        self._setting_up = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread != self._thread:
            return
        if self._setting_up:  # without the arguments, which may quote a header with a key
            self.bad_setting = self.bad_setting or str(record.msg).replace("%s", "…")
        elif not self.request_failure:  # the first has the cause
            self.failure = self.request_failure = _reason(record)


def _reason(record: logging.LogRecord) -> str:
    """The innermost cause of an exception among the arguments, or else the message."""
    error = next((each for each in record.args or () if isinstance(each, BaseException)), None)
    while error and error.__context__:
        error = error.__context__
    return str(error) if error else record.getMessage()


def _setting(name: str) -> tuple[str, str]:
    """The variable that applies to traces, and its value."""
    own, general = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    variable = own if os.environ.get(own) else general
    return variable, os.environ.get(variable, "").strip()
