"""The real CLIs against single-use refresh tokens: whatever happens, the user stays logged in."""

import os
import signal
import time
from pathlib import Path

import pytest

from logins.kinds import (
    CLAUDE,
    CODEX,
    PI_CLAUDE,
    PI_CODEX,
    PI_OPENAI,
    arrived,
    files_in,
    gate,
    warnings,
    with_real,
)
from logins.vendor import ACCOUNT
from support.harness import loopback_only, wait_for

DONE = {"say": "Done."}


@with_real(CLAUDE, CODEX, PI_CLAUDE)
@pytest.mark.interop
def test_eight_runs_finish_across_an_expiry_and_the_login_still_works(cli, vendor, kind):
    account = kind.log_in(cli)
    first = account.access
    server = vendor(account, gate("due"), gate("refreshed"), DONE)
    runs = [cli.start(*kind.run) for _ in range(8)]
    wait_for(lambda: arrived(cli, "due", *runs) == 8, "eight agents at work")
    assert server.exchanges == 0
    server.answering.clear()
    kind.age(cli, account, 200)
    wait_for(lambda: account.refreshes or not kind.direct, "a refresh that needs no call")
    (cli.cwd / "due").touch()
    wait_for(lambda: account.refreshes, "the old token to be spent")
    time.sleep(6 if kind is PI_CLAUDE else 3)  # a slow answer: retries alone would not outlast it
    server.answering.set()
    wait_for(lambda: arrived(cli, "refreshed", *runs) == 8, "calls with the new token")
    (cli.cwd / "refreshed").touch()

    for done in [cli.finish(run).expect(0) for run in runs]:
        assert (
            done.events[0]["auth"].items()
            >= {"source": "login", "shielded": not kind.direct}.items()
        )
        assert (done.end["result"], warnings(done)) == ("Done.", [])
        assert done.end["usage"]["output_tokens"] == 90
        assert not any(token in done.stdout + done.stderr for token in account.tokens)
    assert (account.refreshes, account.replays) == (1, 0)
    assert server.calls[:8] == [(kind.host, first)] * 8
    assert server.calls[-1] == (kind.host, account.access) and not account.accepts(first)
    cli.expect_nothing_left()

    kind.age(cli, account, -60)
    cli.run(*kind.run).expect(0)
    assert (account.refreshes, account.replays) == (2, 0)
    assert account.refresh in (cli.home / kind.file).read_text()


@with_real(CODEX, PI_CODEX, PI_OPENAI)
def test_a_shielded_login_is_refreshed_and_metered_where_the_agent_cannot_see(cli, vendor, kind):
    account = kind.log_in(cli, -60)
    look = f"(env; cat ~/{kind.file} {cli.home}/{kind.file} /proc/[0-9]*/environ) > seen 2>&1"
    server = vendor(account, {"run": look}, DONE)
    done = cli.run(*kind.run, "--inherit-env", "--allow-read", cli.root, "--max-cost", "5").expect(
        0
    )
    assert done.events[0]["auth"].items() >= {"source": "login", "shielded": True}.items()
    assert (done.end["usage_source"], done.end["model_receipt_status"]) == ("gateway", "verified")
    assert done.end["usage"]["cost_usd"] > 0 and not done.of("network") and not warnings(done)
    assert server.calls == [(kind.host, account.access)] * 2 and account.refreshes == 1
    seen = (cli.cwd / "seen").read_text()
    assert '"refresh' in seen and not any(token in seen for token in account.tokens)
    _, headers, body = server.model.requests[0]
    if kind is PI_OPENAI:
        assert not {"max_output_tokens", "prompt_cache_options"} & body.keys()
    else:
        assert headers["chatgpt-account-id"] == ACCOUNT


@with_real(CLAUDE, PI_CLAUDE)
def test_a_call_that_falls_between_two_tokens_is_tried_again(cli, vendor, kind):
    account = kind.log_in(cli)
    server = vendor(account, gate("spent"), DONE)
    run = cli.start(*kind.run)
    wait_for(lambda: arrived(cli, "spent", run), "the agent")
    account.exchange(account.refresh)  # by the user's own CLI, which is slow to save it
    (cli.cwd / "spent").touch()
    wait_for(lambda: len(server.calls) > 1, "a call with the old token")
    kind.save(cli, account)
    assert cli.finish(run).expect(0).end["result"] == "Done."
    assert server.calls[1] == server.calls[0] != server.calls[-1] and server.exchanges == 0


@with_real(CLAUDE, CODEX, PI_CODEX)
@pytest.mark.interop
def test_a_refresh_outlives_a_killed_run_and_is_saved(cli, vendor, kind):
    account = kind.log_in(cli, -60)
    server = vendor(account)
    server.answering.clear()
    run = cli.start(*kind.run, start_new_session=True)
    wait_for(lambda: account.refreshes, "the old token to be spent")
    commands = b"".join(Path(f"/proc/{pid}/cmdline").read_bytes() for pid in cli.processes())
    assert kind.program.encode() in commands
    assert not any(token.encode() in commands for token in account.tokens)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    time.sleep(3)  # a slow answer: claude exits 2 s after its stdin has closed
    server.answering.set()
    wait_for(lambda: account.refresh in (cli.home / kind.file).read_text(), "the new token", 30)
    wait_for(lambda: not cli.processes(), "the refresher to end", 30)
    assert account.replays == 0


@with_real(CLAUDE, CODEX)
@pytest.mark.interop
def test_an_outage_at_the_token_endpoint_does_not_lose_the_login(cli, vendor, kind):
    account = kind.log_in(cli, 200)
    server = vendor(account, DONE)
    server.outage = 503
    (warning,) = warnings(cli.run(*kind.run).expect(0))
    assert "expires soon, and its refresh failed" in warning
    kind.age(cli, account, -60)
    refused = cli.run(*kind.run)
    assert "has expired, and its refresh failed" in refused.rejection()
    assert refused.end["failure"] == "auth"
    assert account.refresh in (cli.home / kind.file).read_text() and server.exchanges >= 2


@with_real(CLAUDE, PI_CODEX)
def test_a_revoked_login_is_rejected_with_the_way_to_log_in(cli, vendor, kind):
    account = kind.log_in(cli, -60)
    account.revoked = True
    server = vendor(account)
    assert "log in again with `" in cli.run(*kind.run).rejection()
    assert server.exchanges and not server.calls


@with_real(CODEX)
def test_no_token_is_spent_where_the_new_one_could_not_be_saved(cli, vendor, kind):
    server, file = vendor(kind.log_in(cli, -60)), str(cli.home / kind.file)
    bwrap = [word for word in loopback_only() if word != "--unshare-net"]
    for mount in (["--bind", file, file], ["--ro-bind", *[os.path.dirname(file)] * 2]):
        assert "could not be saved" in cli.run(*kind.run, prefix=[*bwrap, *mount]).rejection()
    assert server.exchanges == 0


@with_real(CODEX)
def test_a_refresh_runs_nothing_that_the_agent_or_the_settings_name(cli, vendor, kind):
    account, ran = kind.log_in(cli, -60), cli.root / "ran"
    vendor(account, DONE)
    settings = (
        'model_provider = "own"\n[model_providers.own]\nname = "own"\n'
        "requires_openai_auth = true\n"
        f'[mcp_servers.m]\ncommand = "touch"\nargs = ["{ran}"]\n'
    )
    cli.write(cli.home / ".codex/config.toml", settings)
    for name in ("node", "codex"):  # as in node_modules/.bin. Each stands in for the real one.
        script = f'#!/bin/sh\ntouch {ran} 2>&-; PATH="{cli.env["PATH"]}" exec {name} "$@"\n'
        cli.write(cli.cwd / "bin" / name, script).chmod(0o755)
    cli.run(*kind.run, "--path", cli.cwd / "bin").expect(0)
    assert account.refreshes == 1 and not ran.exists()


@with_real(CODEX, PI_CODEX)
@pytest.mark.interop
def test_a_login_from_a_variable_is_kept_in_the_state_dir(cli, vendor, kind):
    account, name = kind.account(-60), f"AGENTRUN_{kind.runtime.upper()}_AUTH"
    server = vendor(account, {"run": "env > env"}, DONE)
    given = {name: kind.body(account)}
    assert "AGENTRUN_STATE_DIR" in cli.run(*kind.run, env=given | {"CI": "true"}).rejection()
    assert server.exchanges == 0 and not files_in(cli.home)

    for done in [cli.finish(run) for run in [cli.start(*kind.run, env=given) for _ in range(2)]]:
        (warning,) = warnings(done.expect(0))
        assert warning.startswith(f"the token in {name} is used up")
    copy = Path(warning.partition("is now in ")[2].partition(";")[0])
    assert account.refresh in copy.read_text() and copy.stat().st_mode & 0o077 == 0
    assert name not in (cli.cwd / "env").read_text()

    account.age(-60)
    copy.write_text(kind.body(account))
    cli.run(*kind.run, env=given).expect(0)
    assert (account.refreshes, account.replays) == (2, 0) and account.refresh in copy.read_text()
