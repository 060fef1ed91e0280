"""Replays a fixture: to an adapter through the real translator, or to agentrun as a fake CLI."""

import json
import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agentrun.events import End, Event
from agentrun.loading.runtimes import check_launch, load_runtime
from agentrun.plugin import (
    Counts,
    Endpoint,
    Exit,
    Failure,
    Invocation,
    Json,
    Launch,
    Runtime,
    Service,
)
from agentrun.redact import Redactor
from agentrun.runner.output.translator import Translator
from agentrun.testing.fixture import CWD, HOME, Fixture

PLACEHOLDER = "agentrun-placeholder"
#: Times vary. No adapter sets the other fields, and plugins' older fixtures lack them.
_NOT_RECORDED = ("time", "duration_ms", "resource_limit", "run_id")


@dataclass(frozen=True, kw_only=True)
class Replayed:
    #: The events, without times. The last is an `end` with the adapter's verdict alone.
    events: list[Json]
    launch: Launch
    #: What the adapter wrote to the CLI after the launch's first input.
    sent: list[Json]
    #: Whether the adapter yielded `Done`.
    done: bool
    #: Set if the adapter raised, or gave something of a wrong type.
    fault: Failure | None
    running_total: Counts

    @property
    def finished(self) -> bool:
        return bool(self.events[-1]["status"] == "finished")


def replay(runtime: str | Runtime, fixture: Fixture, run: Invocation | None = None) -> Replayed:
    """Replay a fixture to a new adapter. `run` replaces the invocation that the fixture records."""
    runtime = load_runtime(runtime) if isinstance(runtime, str) else runtime
    adapter = runtime.adapter()
    launch = adapter.plan(run or invocation(runtime, fixture))
    check_launch(launch)
    baseline = Counts(**fixture.running_total)  # type: ignore[arg-type]
    stream = Translator(adapter, CWD, Redactor(), baseline)
    for line in fixture.lines:
        stream.feed(line.encode(errors="surrogatepass"))
    failure = stream.conclude(Exit(fixture.exit_code, fixture.stderr))
    end = End(
        status="failed" if failure else "finished",
        exit_code=fixture.exit_code,
        detail=failure.detail if failure else "",
        usage=stream.usage,
        result=stream.result,
        session_id=stream.session,
        failure=failure.kind if failure else None,
        retry_after_s=failure.retry_after_s if failure else None,
    )
    return Replayed(
        events=without_times([*stream.events, end]),
        launch=launch,
        sent=list(map(json.loads, stream.input.splitlines())),
        done=stream.done,
        fault=stream.fault,
        running_total=stream.running_total,
    )


def invocation(runtime: Runtime, fixture: Fixture) -> Invocation:
    service, model = next(iter(runtime.services), None), fixture.model
    prefix, _, rest = (model or "").partition("/")
    for each in runtime.services if runtime.prefixed_models and rest else ():
        if each.name == prefix:
            service, model = each, None if rest == "auto" else rest
    return Invocation(
        prompt=fixture.prompt,
        cwd=CWD,
        home=HOME,
        endpoint=endpoint(service) if service else None,
        model=model,
        resume=fixture.resume,
        args=tuple(fixture.args[0 if runtime.executable else 1 :]),
    )


def endpoint(service: Service) -> Endpoint:
    from agentrun.gateway.spec import inside_url

    url = inside_url(service, 4100)
    return Endpoint(service=service, base_url=url, placeholder=PLACEHOLDER, key=service.keys[0])


def without_times(events: Iterable[Event | Json]) -> list[Json]:
    plain = (event.to_dict() if isinstance(event, Event) else event for event in events)
    return [{k: v for k, v in each.items() if k not in _NOT_RECORDED} for each in plain]


def fake_cli(path: str | os.PathLike[str], fixture: Fixture) -> Path:
    """Write a program that prints what the CLI did, and exits as it did. Give it to `--path`."""
    lines = [
        "#!/bin/sh",
        *(f"printf '%s\\n' {shlex.quote(line)}" for line in fixture.lines),
        f"printf '%s' {shlex.quote(fixture.stderr)} >&2",
        f"exit {fixture.exit_code}\n",
    ]
    program = Path(path)
    program.parent.mkdir(parents=True, exist_ok=True)
    program.write_text("\n".join(lines), encoding="utf-8")
    program.chmod(0o755)
    return program
