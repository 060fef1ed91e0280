"""Runs that meet at a login's lock, and a refresh that takes long. No real CLI is needed."""

import signal

import pytest

from agentrun.errors import Rejected
from agentrun.runner.auth.logins import refresher
from agentrun.runner.auth.logins.lookup import find_login
from agentrun.runner.auth.logins.renewal import Renewal
from logins.kinds import CODEX
from support.clis import RUNTIMES
from support.fakes import emit
from support.harness import wait_for

STORE = RUNTIMES["codex"].login


def slow_codex(cli, outcome=""):
    """Its refresh lasts until the test makes `go`, and then does `outcome`."""
    refresh = f"echo >> {cli.root}/tries; until [ -e {cli.root}/go ]; do sleep 0.05; done"
    turn = emit({"type": "turn.completed"})
    cli.program("codex", f'if [ "$1" = app-server ]; then {refresh}\n{outcome}\nelse {turn}; fi')


def finish(steps):
    return wait_for(lambda: next(steps), "the renewal")


def test_runs_that_waited_for_a_failed_refresh_do_not_repeat_it(cli):
    def start(place, stale, lock):
        plan = found.login.refresh(None, refresher.work_folder(place))
        return refresher.start(str(cli.bin / "codex"), cli.env, plan, place, stale.access, lock)

    slow_codex(cli)
    account, said = CODEX.log_in(cli, 200), []
    found = find_login(STORE, STORE.logins(), cli.env)
    renewals = [Renewal(found, found.source, start, bool, said.append) for _ in range(3)]
    waiting = [renewal.steps() for renewal in renewals]
    for steps in waiting:
        next(steps)
    waiting.pop(0).close()  # the run that started it ends, and the lock still holds
    next(waiting[0])
    cli.write("go", "")
    assert [finish(steps).access for steps in waiting] == [account.access] * 2
    assert finish(renewals[1].steps()).access == account.access  # too soon to try again
    assert (cli.root / "tries").read_text() == "\n" and len(said) == 2


def test_a_logout_during_a_run_ends_its_use_of_the_token(cli):
    account = CODEX.log_in(cli)
    found = find_login(STORE, STORE.logins(), cli.env)
    renewal = Renewal(found, found.source, None, bool, print)
    assert finish(renewal.steps()).access == account.access
    (cli.home / CODEX.file).unlink()
    with pytest.raises(Rejected, match="has ended; log in again"):
        next(renewal.steps())


def test_an_interrupt_ends_the_run_but_not_its_refresh(cli):
    account, file = CODEX.log_in(cli, -60), cli.home / CODEX.file
    account.exchange(account.refresh)
    slow_codex(cli, f"cp {cli.write('new', CODEX.body(account))} {file}")
    run = cli.start(*CODEX.run)
    wait_for((cli.root / "tries").exists, "the refresh")
    run.send_signal(signal.SIGINT)
    assert cli.finish(run).expect(130).end["status"] == "interrupted"
    cli.write("go", "")
    wait_for(lambda: account.refresh in file.read_text(), "the new token")
    wait_for(lambda: not file.with_name(".agentrun-refresh.tmp").exists(), "the refresher's end")
    cli.expect_nothing_left()
    assert sorted(path.name for path in file.parent.iterdir()) == [
        ".agentrun-refresh.lock",
        file.name,
    ]


@pytest.mark.sandbox
def test_a_cli_that_the_agent_can_change_is_not_run_outside(cli):
    slow_codex(cli)
    cli.write("go", "")
    CODEX.log_in(cli, -60)
    done = cli.run(*CODEX.run, "--allow-write", cli.bin)
    assert "the agent can change each codex on PATH" in done.rejection()
    assert not (cli.root / "tries").exists()
