"""An observer that sends OpenTelemetry spans over OTLP. Its switches are in pyproject.toml."""

import os
from typing import TYPE_CHECKING

from agentrun.plugin.observer import Event, Origin, hookimpl, require_extra

if TYPE_CHECKING:
    from agentrun_otel.exporter import Exporter
    from agentrun_otel.spans import Spans

#: By process id, since a fork must not send its parent's spans. None if set-up failed.
_states: "dict[int, tuple[Spans, Exporter] | None]" = {}


@hookimpl
def agentrun_begin(origin: Origin, time: str) -> None:
    if state := _state():
        spans, exporter = state
        spans.begin(origin, time)
        exporter.send_if_due()


@hookimpl
def agentrun_event(event: Event, origin: Origin) -> None:
    if event.type not in ("network", "warning") and (state := _state()):  # `exec` has only those
        spans, exporter = state
        spans.add(event, origin)
        if event.type not in ("end", "receipt"):  # the flush may be next
            exporter.send_if_due()


@hookimpl
def agentrun_flush(origin: Origin, time: str) -> None:
    if state := _states.get(os.getpid()):
        spans, exporter = state
        spans.end_invocation(origin, time)
        exporter.flush()


def _state() -> "tuple[Spans, Exporter] | None":
    """Set up the SDK on first use. A failure raises only then."""
    if (pid := os.getpid()) not in _states and _enabled():
        _states[pid] = None
        modules = ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http")
        require_extra("otel", "sending spans to an OTLP endpoint", *modules)
        from agentrun_otel.exporter import Exporter
        from agentrun_otel.spans import Spans

        exporter = Exporter()
        _states[pid] = Spans(exporter.new_tracer()), exporter
    return _states.get(pid)


def _enabled() -> bool:
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    exporters = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
    return not disabled and "otlp" in map(str.strip, exporters.lower().split(","))
