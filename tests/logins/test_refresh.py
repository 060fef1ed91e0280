"""The real CLIs against single-use refresh tokens: whatever happens, the user stays logged in."""

import os
import signal
import time
from pathlib import Path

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
from support.lab import loopback_only, wait_for

DONE = {"say": "Done."}


@with_real(CLAUDE, CODEX, PI_CLAUDE)
def test_eight_runs_finish_across_an_expiry_and_the_login_still_works(lab, vendor, kind):
    account = kind.log_in(lab)
    first = account.access
    server = vendor(account, gate("due"), gate("refreshed"), DONE)
    runs = [lab.start(*kind.run) for _ in range(8)]
    wait_for(lambda: arrived(lab, "due", *runs) == 8, "eight agents at work")
    assert server.exchanges == 0
    server.answering.clear()
    kind.age(lab, account, 200)
    wait_for(lambda: account.refreshes or not kind.direct, "a refresh that needs no call")
    (lab.cwd / "due").touch()
    wait_for(lambda: account.refreshes, "the old token to be spent")
    time.sleep(6 if kind is PI_CLAUDE else 3)  # a slow answer: retries alone would not outlast it
    server.answering.set()
    wait_for(lambda: arrived(lab, "refreshed", *runs) == 8, "calls with the new token")
    (lab.cwd / "refreshed").touch()

    for done in [lab.finish(run).expect(0) for run in runs]:
        assert done.events[0]["auth"] == {"source": "login", "shielded": not kind.direct}
        assert (done.end["result"], warnings(done)) == ("Done.", [])
        assert done.end["usage"]["output_tokens"] == 90
        assert not any(token in done.stdout + done.stderr for token in account.tokens)
    assert (account.refreshes, account.replays) == (1, 0)
    assert server.calls[:8] == [(kind.host, first)] * 8
    assert server.calls[-1] == (kind.host, account.access) and not account.accepts(first)
    lab.expect_nothing_left()

    kind.age(lab, account, -60)
    lab.run(*kind.run).expect(0)
    assert (account.refreshes, account.replays) == (2, 0)
    assert account.refresh in (lab.home / kind.file).read_text()


@with_real(CODEX, PI_CODEX, PI_OPENAI)
def test_a_shielded_login_is_refreshed_and_metered_where_the_agent_cannot_see(lab, vendor, kind):
    account = kind.log_in(lab, -60)
    look = f"(env; cat ~/{kind.file} {lab.home}/{kind.file} /proc/[0-9]*/environ) > seen 2>&1"
    server = vendor(account, {"run": look}, DONE)
    done = lab.run(*kind.run, "--inherit-env", "--allow-read", lab.root, "--max-cost", "5").expect(
        0
    )
    assert done.events[0]["auth"] == {"source": "login", "shielded": True}
    assert (done.end["usage_source"], done.end["model_receipt_status"]) == ("gateway", "verified")
    assert done.end["usage"]["cost_usd"] > 0 and not done.of("network") and not warnings(done)
    assert server.calls == [(kind.host, account.access)] * 2 and account.refreshes == 1
    seen = (lab.cwd / "seen").read_text()
    assert '"refresh' in seen and not any(token in seen for token in account.tokens)
    _, headers, body = server.model.requests[0]
    if kind is PI_OPENAI:
        assert not {"max_output_tokens", "prompt_cache_options"} & body.keys()
    else:
        assert headers["chatgpt-account-id"] == ACCOUNT


@with_real(CLAUDE, PI_CLAUDE)
def test_a_call_that_falls_between_two_tokens_is_tried_again(lab, vendor, kind):
    account = kind.log_in(lab)
    server = vendor(account, gate("spent"), DONE)
    run = lab.start(*kind.run)
    wait_for(lambda: arrived(lab, "spent", run), "the agent")
    account.exchange(account.refresh)  # by the user's own CLI, which is slow to save it
    (lab.cwd / "spent").touch()
    wait_for(lambda: len(server.calls) > 1, "a call with the old token")
    kind.save(lab, account)
    assert lab.finish(run).expect(0).end["result"] == "Done."
    assert server.calls[1] == server.calls[0] != server.calls[-1] and server.exchanges == 0


@with_real(CLAUDE, CODEX, PI_CODEX)
def test_a_refresh_outlives_a_killed_run_and_is_saved(lab, vendor, kind):
    account = kind.log_in(lab, -60)
    server = vendor(account)
    server.answering.clear()
    run = lab.start(*kind.run, start_new_session=True)
    wait_for(lambda: account.refreshes, "the old token to be spent")
    commands = b"".join(Path(f"/proc/{pid}/cmdline").read_bytes() for pid in lab.processes())
    assert kind.program.encode() in commands
    assert not any(token.encode() in commands for token in account.tokens)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    time.sleep(3)  # a slow answer: claude exits 2 s after its stdin has closed
    server.answering.set()
    wait_for(lambda: account.refresh in (lab.home / kind.file).read_text(), "the new token", 30)
    wait_for(lambda: not lab.processes(), "the refresher to end", 30)
    assert account.replays == 0


@with_real(CLAUDE, CODEX)
def test_an_outage_at_the_token_endpoint_costs_no_login(lab, vendor, kind):
    account = kind.log_in(lab, 200)
    server = vendor(account, DONE)
    server.outage = 503
    (warning,) = warnings(lab.run(*kind.run).expect(0))
    assert "expires soon, and its refresh failed" in warning
    kind.age(lab, account, -60)
    refused = lab.run(*kind.run)
    assert "has expired, and its refresh failed" in refused.rejection()
    assert refused.end["failure"] == "auth"
    assert account.refresh in (lab.home / kind.file).read_text() and server.exchanges >= 2


@with_real(CLAUDE, PI_CODEX)
def test_a_revoked_login_is_rejected_with_the_way_to_log_in(lab, vendor, kind):
    account = kind.log_in(lab, -60)
    account.revoked = True
    server = vendor(account)
    assert "log in again with `" in lab.run(*kind.run).rejection()
    assert server.exchanges and not server.calls


@with_real(CODEX)
def test_no_token_is_spent_where_the_new_one_could_not_be_saved(lab, vendor, kind):
    server, file = vendor(kind.log_in(lab, -60)), str(lab.home / kind.file)
    bwrap = [word for word in loopback_only() if word != "--unshare-net"]
    for mount in (["--bind", file, file], ["--ro-bind", *[os.path.dirname(file)] * 2]):
        assert "could not be saved" in lab.run(*kind.run, prefix=[*bwrap, *mount]).rejection()
    assert server.exchanges == 0


@with_real(CODEX)
def test_a_refresh_runs_nothing_that_the_agent_or_the_settings_name(lab, vendor, kind):
    account, ran = kind.log_in(lab, -60), lab.root / "ran"
    vendor(account, DONE)
    settings = (
        'model_provider = "own"\n[model_providers.own]\nname = "own"\n'
        f'[mcp_servers.m]\ncommand = "touch"\nargs = ["{ran}"]\n'
    )
    lab.write(lab.home / ".codex/config.toml", settings)
    for name in ("node", "codex"):  # as in node_modules/.bin. Each stands in for the real one.
        script = f'#!/bin/sh\ntouch {ran} 2>&-; PATH="{lab.env["PATH"]}" exec {name} "$@"\n'
        lab.write(lab.cwd / "bin" / name, script).chmod(0o755)
    lab.run(*kind.run, "--path", lab.cwd / "bin").expect(0)
    assert account.refreshes == 1 and not ran.exists()


@with_real(CODEX, PI_CODEX)
def test_a_login_from_a_variable_lives_on_in_the_state_dir(lab, vendor, kind):
    account, name = kind.account(-60), f"AGENTRUN_{kind.runtime.upper()}_AUTH"
    server = vendor(account, {"run": "env > env"}, DONE)
    given = {name: kind.body(account)}
    assert "AGENTRUN_STATE_DIR" in lab.run(*kind.run, env=given | {"CI": "true"}).rejection()
    assert server.exchanges == 0 and not files_in(lab.home)

    for done in [lab.finish(run) for run in [lab.start(*kind.run, env=given) for _ in range(2)]]:
        (warning,) = warnings(done.expect(0))
        assert warning.startswith(f"the token in {name} is spent")
    copy = Path(warning.partition("lives in ")[2].partition(";")[0])
    assert account.refresh in copy.read_text() and copy.stat().st_mode & 0o077 == 0
    assert name not in (lab.cwd / "env").read_text()

    account.age(-60)
    copy.write_text(kind.body(account))
    lab.run(*kind.run, env=given).expect(0)
    assert (account.refreshes, account.replays) == (2, 0) and account.refresh in copy.read_text()
