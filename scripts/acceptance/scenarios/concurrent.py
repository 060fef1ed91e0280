"""Scenarios with several runs at once. Each waits in a tool until all have got that far."""

import json
import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

from acceptance.case import Case, word
from acceptance.run import Run
from acceptance.runtime import EVERYBODY, Runtime
from acceptance.scenarios.model import basic_task
from acceptance.scenarios.network import Wanted, allowed, expect_statuses, fetching, refused
from acceptance.task import Step
from acceptance.verdict import Failed, Skipped, expect


@dataclass(frozen=True)
class _Party:
    run: Run
    #: Its files' suffix, what it keeps in its private HOME, and its answer.
    word: str


def _with_aftermath(scenario: Callable[[Case], str]) -> Callable[[Case], str]:
    @wraps(scenario)
    def checked(case: Case) -> str:
        logins = _logins(case)
        note = scenario(case)
        for runtime in _company(case):
            basic_task(case, runtime, case.folder(f"afterwards-{runtime.name}"))
        for path, before in logins.items():
            _expect_login(case, path, before)
        return f"{note}; then {len(logins)} login files are intact, and a basic task runs"

    return checked


@_with_aftermath
def same(case: Case) -> str:
    parties = [_join(case, case.folder(f"project-{n}")) for n in _numbers(case)]
    _finish(case, _gathered(parties))
    return f"{len(parties)} runs finish, each with its own files"


@_with_aftermath
def same_cwd(case: Case) -> str:
    parties = [_join(case, case.cwd) for _ in _numbers(case)]
    _finish(case, _gathered(parties))
    litter = [name for name in os.listdir(case.cwd) if not name.startswith(("task-", "word"))]
    expect(not litter, f"the runs left {', '.join(litter)} in the project")
    return f"{len(parties)} runs finish in one folder"


@_with_aftermath
def network(case: Case) -> str:
    sites = [case.site() for _ in _numbers(case)]
    parties: list[tuple[_Party, Wanted]] = []
    for own in sites:
        cwd, wanted = case.folder(f"project-{own.port}"), Wanted()
        for site in sites:
            wanted |= allowed(site) if site is own else refused(case, site)
        rule = ("--allow-host", f"localhost:{own.port}")
        parties.append((_join(case, cwd, *rule, then=[fetching(case, wanted, cwd)]), wanted))
    _finish(case, _gathered([party for party, _ in parties]))
    for party, wanted in parties:
        expect_statuses(case, wanted, party.run.cwd)
    return f"{len(sites)} runs each reach their own server, and no other's"


@_with_aftermath
def interrupt(case: Case) -> str:
    first, *others = _gathered([_join(case, case.folder(f"project-{n}")) for n in _numbers(case)])
    first.run.process.terminate()
    first.run.ends("interrupted", signal=signal.SIGTERM)
    _finish(case, others)
    return f"one run is interrupted, and the other {len(others)} finish"


@_with_aftermath
def mixed(case: Case) -> str:
    runtimes = _company(case)
    if len(runtimes) < 2:
        raise Skipped("it needs two runtimes")
    parties = [_join(case, case.folder(f"project-{r.name}"), runtime=r) for r in runtimes]
    _finish(case, _gathered(parties))
    return f"{', '.join(runtime.name for runtime in runtimes)} finish side by side"


def _numbers(case: Case) -> range:
    return range(case.setting.options.parallel)


def _company(case: Case) -> list[Runtime]:
    return case.setting.runtimes if case.runtime is EVERYBODY else [case.runtime]


def _join(
    case: Case, cwd: Path, *args: str, then: Sequence[Step] = (), runtime: Runtime | None = None
) -> _Party:
    own = word()
    wait = f"""
        echo {own} > "$HOME/own"; touch {own}.waits
        until [ -e {own}.go ]; do sleep 0.2; done
        cp "$HOME/own" {own}.kept
    """
    steps = [case.shell(wait, cwd), *then, {"say": own}]
    return _Party(case.agent(steps, *args, cwd=cwd, runtime=runtime), own)


def _gathered(parties: list[_Party]) -> list[_Party]:
    for party in parties:
        party.run.reaches(f"{party.word}.waits")
    return parties


def _finish(case: Case, parties: list[_Party]) -> None:
    for party in parties:
        (party.run.cwd / f"{party.word}.go").touch()
    for party in parties:
        result = party.run.ends("finished").end["result"]
        expect(party.word in (result or ""), f"a run has the result {result!r}, not its own")
        expect(case.made(f"{party.word}.kept", party.run.cwd) == party.word, "runs share a HOME")


def _logins(case: Case) -> dict[Path, bytes]:
    """The login files and their contents. A throw-away HOME is given made-up ones."""
    listed = case.ask([case.setting.options.agentrun, "runtimes", "--json"])
    paths = [Path(each["login_file"]) for each in json.loads(listed) if each["login_file"]]
    for path in [] if case.real else paths:
        expect(path.is_relative_to(case.home), f"{path} is not in the HOME that agentrun was given")
        case.write(path, json.dumps({"made-up": word()}))
    return {path: path.read_bytes() for path in paths if path.is_file()}


def _expect_login(case: Case, path: Path, before: bytes) -> None:
    """Check that the login is intact. A real one may have been refreshed."""
    try:
        intact = json.loads(path.read_bytes()) if case.real else path.read_bytes() == before
    except (OSError, ValueError) as error:
        raise Failed(f"the login file {path} is broken: {type(error).__name__}") from None
    expect(intact, f"the login file {path} was changed")
