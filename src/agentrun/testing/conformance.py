"""Conformance checks for a runtime plugin. They need its fixtures, and no CLI or sandbox."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from random import Random
from typing import Any

from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.loading import runtime_secrets
from agentrun.loading.runtimes import check_declaration, load_runtime
from agentrun.plugin import Exit, Image, Invocation, McpServer, Option, Runtime
from agentrun.testing import drift
from agentrun.testing.fixture import Fixture, fixtures_in
from agentrun.testing.io_detector import watching_for_io
from agentrun.testing.playback import PLACEHOLDER, Replayed, endpoint, invocation, replay

_PROMPT, _SECRET = "marked-prompt", "marked-secret"
#: How each option shows in an invocation.
_OPTIONS: dict[Option, dict[str, Any]] = {
    "model": {"model": "marked-model"},
    "effort": {"effort": "low"},
    "image": {"images": (Image("image/png", b"\x89PNG\r\n\x1a\n"),)},
    "resume": {"resume": "marked-session"},
    "no_subagents": {"subagents": False},
    "repo_instructions": {"repo_instructions": True},
    "append_system_prompt": {"append_system_prompt": f"Mind the {_PROMPT}."},
    "mcp_config": {
        "mcp_servers": {
            "near": McpServer(command="server", env={"TOKEN": _SECRET}),
            "far": McpServer(url="https://example.com/mcp", headers={"Authorization": _SECRET}),
        }
    },
    "output_schema": {"output_schema": {"type": "object", "properties": {}}},
    "context_window": {"context_window": 100_000},
}


def check_runtime(
    runtime: str | Runtime,
    fixtures: str | os.PathLike[str] | Iterable[Fixture],
    *,
    rounds: int = 500,
    seed: int = 0,
) -> list[str]:
    """Run the checks and return their names. Raise AssertionError at the first failure.

    `fixtures`, or the folder of them, must include a run that succeeds. `rounds` is the number of
    damaged streams to make from them.
    """
    runtime = load_runtime(runtime) if isinstance(runtime, str) else runtime
    found = fixtures_in(fixtures) if isinstance(fixtures, str | os.PathLike) else list(fixtures)
    suite = _RuntimeChecks(runtime, found, rounds, seed)
    checks = (
        *(suite.declaration, suite.replays, suite.purity, suite.secrecy, suite.delivery),
        *(suite.options, suite.cut_streams, suite.bad_exits, suite.news, suite.damage),
    )
    for check in checks:
        try:
            check()
        except (AssertionError, Rejected, TypeError, ValueError) as error:
            raise AssertionError(f"{runtime.name}: {check.__name__}: {error}") from error
    return [check.__name__ for check in checks]


@dataclass
class _RuntimeChecks:
    runtime: Runtime
    fixtures: list[Fixture]
    rounds: int
    seed: int

    @property
    def good(self) -> list[Fixture]:
        return [each for each in self.fixtures if each.events[-1]["status"] == "finished"]

    def declaration(self) -> None:
        runtime = self.runtime
        check_declaration(runtime)
        resumes = "resume" in runtime.options
        expect(resumes == bool(runtime.session_paths), "`resume` and session_paths go together")
        direct = runtime.hosts or runtime.key_variables
        expect(not (runtime.services and direct), "with services, no hosts or key_variables")
        keys = {key.variable for service in runtime.services for key in service.keys}
        listed = runtime_secrets.read_all(runtime.adapter.__module__).keys
        unlisted = ", ".join(sorted((keys | set(runtime.key_variables)) - listed))
        expect(not unlisted, f"its private.txt lacks {unlisted}, which other agents would get")

    def replays(self) -> None:
        for fixture in self.fixtures:
            self._expect_events(fixture, self._replay(fixture))
        expect(self.good, "it needs a fixture of a run that succeeds")

    def purity(self) -> None:
        for fixture in self.fixtures:
            for run in (invocation(self.runtime, fixture), self._with_all_options()):
                messages = [each for each in fixture.messages if isinstance(each, dict)]
                with watching_for_io() as calls:
                    adapter = self.runtime.adapter()
                    launch = adapter.plan(run)
                    for message in messages:
                        list(adapter.translate(message))
                    adapter.conclude(Exit(fixture.exit_code, fixture.stderr))
                expect(not calls, f"the adapter does I/O: {', '.join(sorted(calls))}")
                expect(launch == self.runtime.adapter().plan(run), "two plans of one run differ")

    def secrecy(self) -> None:
        """No secret may be in argv, which all users can read, or a prompt in a variable."""
        launch = self.runtime.adapter().plan(self._with_all_options())
        argv, env = " ".join(launch.args), " ".join(launch.env.values())
        expect(_PROMPT not in argv, "the prompt or the system prompt is in argv")
        expect(_PROMPT not in env, "the prompt or the system prompt is in a variable")
        expect(_SECRET not in argv, "an MCP server's secret is in argv")
        expect(PLACEHOLDER not in argv, "the key's placeholder is in argv")

    def delivery(self) -> None:
        fixture = self.good[0]
        run = replace(invocation(self.runtime, fixture), prompt=_PROMPT, args=("--marked-arg",))
        played = self._replay(fixture, run)
        expect(_PROMPT in _given_to_cli(played), "the prompt does not reach the CLI")
        expect("--marked-arg" in played.launch.args, "the runtime args do not reach the CLI")
        for service in self.runtime.services:
            model = "marked-model" if "model" in self.runtime.options else None
            gateway = endpoint(service)
            given = _given_to_cli(
                self._replay(fixture, replace(run, endpoint=gateway, model=model))
            )
            reached = gateway.base_url in given and PLACEHOLDER in given
            expect(reached, f"the CLI is not given the gateway and its key for {service.name}")

    def options(self) -> None:
        """An option may be refused, but never ignored."""
        fixture = next((each for each in self.good if not each.resume), self.good[0])
        run = invocation(self.runtime, fixture)
        # A CLI with no subagents has nothing to switch off.
        exempt = {"no_subagents", *["repo_instructions"] * self.runtime.always_reads_instructions}
        for option in sorted(set(self.runtime.options) - exempt):
            try:
                changed = self._replay(fixture, replace(run, **_OPTIONS[option]))
            except Rejected:
                continue
            expect(changed != self._replay(fixture), f"it claims {option}, which changes nothing")

    def cut_streams(self) -> None:
        """A truncated stream may succeed only if the missing lines add no text, tool or result."""
        for fixture in self.good:
            whole = self._replay(fixture)
            expect(whole.done, f"{fixture.scenario} never yields Done, so a hang would not end")
            for kept in range(len(fixture.lines)):
                played = self._replay(replace(fixture, lines=fixture.lines[:kept], exit_code=0))
                complete = kept and played.done and _work(played) == _work(whole)
                expect(
                    complete or not played.finished,
                    f"{fixture.scenario} succeeds when cut after {kept} lines",
                )

    def bad_exits(self) -> None:
        for fixture in self.good:
            played = self._replay(replace(fixture, exit_code=137))
            expect(not played.finished, f"{fixture.scenario} succeeds though the CLI was killed")

    def news(self) -> None:
        for fixture in self.fixtures:
            grown = replace(fixture, lines=drift.with_unknown_fields(fixture.messages))
            self._expect_events(fixture, self._replay(grown))

    def damage(self) -> None:
        streams = [(fixture, fixture.messages) for fixture in self.fixtures]
        for round in range(self.rounds):
            fixture, messages = streams[round % len(streams)]
            lines = drift.damaged(messages, Random(f"{self.seed}.{round}"))
            try:
                self._replay(replace(fixture, lines=lines))
            except AssertionError as error:
                changed = [line for line in lines if line not in map(json.dumps, messages)]
                shown = "".join(f"\n  {line:.600}" for line in changed) or " lines out of order"
                raise AssertionError(f"{error}, after this damage:{shown}") from None

    def _replay(self, fixture: Fixture, run: Invocation | None = None) -> Replayed:
        played = replay(self.runtime, fixture, run)
        if played.fault:
            raise AssertionError(f"{fixture.scenario}: {played.fault.detail.rpartition(';')[0]}")
        return played

    def _expect_events(self, fixture: Fixture, played: Replayed) -> None:
        for number, (got, wanted) in enumerate(zip_longest(played.events, fixture.events), 1):
            expect(
                got == wanted,
                f"event {number} of {fixture.scenario} is\n  {json_line(got)}\nand should be\n"
                f"  {json_line(wanted)}",
            )

    def _with_all_options(self) -> Invocation:
        """An invocation with every option, except any that the adapter rejects with the others."""
        run = replace(invocation(self.runtime, self.good[0]), prompt=_PROMPT)
        for option in sorted(self.runtime.options):
            with suppress(Rejected):
                self.runtime.adapter().plan(more := replace(run, **_OPTIONS[option]))
                run = more
        return run


def _given_to_cli(played: Replayed) -> str:
    return repr((played.launch, played.sent))


def _work(played: Replayed) -> list[object]:
    acts = [event for event in played.events if event["type"] in ("text", "tool")]
    return [acts, played.events[-1]["result"]]


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)
