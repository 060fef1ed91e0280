"""Scenarios for network access. The suite starts every server.

A site stands in for the internet: agentrun is told that it is the caller's proxy for plain HTTP,
and so passes it each request for a name that the rules let out.
"""

from pathlib import Path

from acceptance.case import Case
from acceptance.run import Run
from acceptance.servers import Site
from acceptance.task import Step
from acceptance.verdict import expect

_NAMED, _OTHER = "named.accept.test", "other.accept.test"
#: For each request, as the probe takes it, the status that it must get. 0 is no answer.
Wanted = dict[str, int]


def none(case: Case) -> str:
    closed = case.site()
    run = _try(case, {f"proxy=http://{_NAMED}/": 403, **refused(case, closed)})
    _expect_verdicts(run, "none", {_NAMED: "not_allowed", "127.0.0.1": "not_allowed"})
    expect(not closed.targets, "a port of this machine was reached")
    return _note(case, "a name and a port of this machine are refused")


def custom(case: Case) -> str:
    opened, closed = case.site(), case.site()
    wanted = {f"proxy=http://{_NAMED}/": 200, f"proxy=http://{_OTHER}/": 403}
    wanted |= allowed(opened) | refused(case, closed)
    run = _try(case, wanted, "--allow-host", _NAMED, "--allow-host", f"localhost:{opened.port}")
    _expect_verdicts(run, "custom", {_NAMED: None, _OTHER: "not_allowed"})
    expect(not closed.targets, "a port that no rule allows was reached")
    return _note(case, "the allowed name and port are reached, and others refused")


def full(case: Case) -> str:
    closed = case.site()
    wanted = {f"proxy=http://{_OTHER}/": 200, **refused(case, closed)}
    run = _try(case, wanted, "--network", "full")
    _expect_verdicts(run, "full", {_OTHER: None, "127.0.0.1": "private_address"})
    expect(not closed.targets, "a port of this machine was reached")
    return _note(case, "any name is reached, and a private address refused")


def allowed(site: Site) -> Wanted:
    return {f"proxy={site.url}": 200, f"direct={site.url}": 200}


def refused(case: Case, site: Site) -> Wanted:
    """Without a sandbox, a client that bypasses the proxy is not restricted."""
    return {f"proxy={site.url}": 403} | ({f"direct={site.url}": 0} if case.confined else {})


def fetching(case: Case, wanted: Wanted, cwd: Path) -> Step:
    return case.shell(f"{case.probe('fetch', *wanted, cwd=cwd)} > statuses", cwd)


def expect_statuses(case: Case, wanted: Wanted, cwd: Path) -> None:
    found = map(int, case.made("statuses", cwd).split())
    for (asked, status), got in zip(wanted.items(), found, strict=True):
        expect(got == status, f"{asked} got {got or 'no answer'}, not {status or 'no answer'}")


def _try(case: Case, wanted: Wanted, *args: str) -> Run:
    internet = case.site()
    steps = [fetching(case, wanted, case.cwd), {"say": "Done."}]
    run = case.agent(steps, *args, env={"http_proxy": internet.url}).ends("finished")
    expect_statuses(case, wanted, case.cwd)
    let_out = [asked for asked, status in wanted.items() if ".test/" in asked and status == 200]
    left = [f"proxy={target}" for target in internet.targets if ".test/" in target]
    expect(set(left) == set(let_out), f"these requests left the machine: {left}")
    return run


def _expect_verdicts(run: Run, mode: str, reasons: dict[str, str | None]) -> None:
    told = run.events[0]["network"]
    enforced = run.events[0]["sandbox"] != "none"
    expect((told["mode"], told["enforced"]) == (mode, enforced), f"start.network is {told}")
    seen = [(each["host"], each["allowed"], each["reason"]) for each in run.of("network")]
    for host, reason in reasons.items():
        expect(seen.count((host, not reason, reason)) == 1, f"not one event on {host} in {seen}")


def _note(case: Case, held: str) -> str:
    return held if case.confined else f"{held}, at the proxy; not enforced"
