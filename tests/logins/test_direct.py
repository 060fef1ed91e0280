"""A Claude.ai login, whose calls bypass the gateway: what the agent gets, and what limits it."""

import json

import pytest

from logins.kinds import CLAUDE, PI_CLAUDE, files_in, warnings, with_real
from support.clis import RUNTIMES

TOUCH = [{"run": f"touch {n}"} for n in range(5)]
DONE = {"say": "Done."}


@with_real(CLAUDE, PI_CLAUDE)
def test_the_agent_gets_the_access_token_and_nothing_else_of_the_user_s(cli, vendor, kind):
    account, folder = kind.log_in(cli), (cli.home / kind.file).parent
    cli.write(folder / "history.jsonl", "an earlier conversation\n")
    cli.write(folder / "settings.json", "{}")
    before = files_in(cli.home)
    look = f"""
        cat ~/{kind.file}
        (cat ~/{kind.file} {cli.home}/{kind.file} {folder}/history.jsonl; env) > seen 2>&1
        for name in settings.json CLAUDE.md; do echo x > {folder}/$name; done
        rm -f {cli.home}/{kind.file}; true
    """
    server = vendor(account, {"run": look}, {"say": f"It is {account.access}."})
    outputs = ["--session-dir", cli.root / "out", "--raw", cli.folder("out") / "raw", "--debug"]
    done = cli.run(*kind.run, *outputs, "--allow-write", cli.home).expect(0)

    assert done.events[0]["auth"].items() >= {"source": "login", "shielded": False}.items()
    assert not done.of("model_call") and done.end["usage_source"] == "runtime"
    assert [(each["host"], each["allowed"]) for each in done.of("network")] == [(kind.host, True)]
    assert server.calls == [(kind.host, account.access)] * 2
    seen = (cli.cwd / "seen").read_text()
    assert account.access in seen and account.refresh not in seen and "earlier conv" not in seen
    assert files_in(cli.home) == before
    assert done.end["result"] == "It is [redacted]."
    kept = b"".join(files_in(cli.root / "out").values()) + (done.stdout + done.stderr).encode()
    assert kept.count(b"It is ") >= 3 and account.access.encode() not in kept
    assert not list(cli.tmp.glob(f"*/*/home/{kind.file}")) and list(cli.tmp.glob("*/*/home"))


@with_real(CLAUDE, PI_CLAUDE)
def test_a_bare_token_goes_to_the_cli_in_its_own_variable(cli, vendor, kind):
    account, variable = kind.account(), RUNTIMES[kind.runtime].login.token_variable
    server = vendor(account, {"say": account.access})
    done = cli.run(*kind.run, env={variable: f'"{account.access}"\r\n'}).expect(0)
    assert done.events[0]["auth"].items() >= {"source": "login", "shielded": False}.items()
    assert server.calls == [(kind.host, account.access)] and done.end["result"] == "[redacted]"
    assert "oauth" in server.model.requests[0].headers["anthropic-beta"]


@with_real(CLAUDE, PI_CLAUDE)
def test_the_model_sees_no_call_past_a_limit_also_after_a_resume(cli, vendor, kind):
    server = vendor(kind.log_in(cli), *TOUCH * 2)
    saving = [*kind.run, "--session-dir", cli.root / "sessions"]
    first = cli.run(*saving, "--max-turns", "2").expect(4)
    assert first.end["detail"].startswith("reached --max-turns 2") and len(server.calls) == 2
    assert sorted(path.name for path in cli.cwd.iterdir()) == ["0", "1"]

    # Each limit is used up by the second call of its own run.
    saving += ["--resume", first.end["session_id"]]
    cost = f"{first.end['usage']['cost_usd'] * 0.75:.6f}"
    for limit in (["--max-tokens", "1190"], ["--max-cost", cost]):
        server.calls.clear()
        done = cli.run(*saving, *limit).expect(4)
        assert done.end["detail"].startswith(f"reached {limit[0]}") and len(server.calls) == 2
        assert done.end["usage"]["output_tokens"] == 60 and not warnings(done)


@with_real(CLAUDE, PI_CLAUDE)
def test_a_run_that_ends_with_the_call_that_reaches_its_limits_has_finished(cli, vendor, kind):
    costly = DONE | {"usage": {"input_tokens": 500_000, "output_tokens": 30}}
    vendor(kind.log_in(cli), TOUCH[0], costly)
    done = cli.run(*kind.run, "--max-turns", "2", "--max-tokens", "1000", "--max-cost", "0.1")
    assert done.expect(0).end["result"] == "Done." and not warnings(done)
    assert done.end["usage"]["cost_usd"] > 0.1


@pytest.mark.cli("claude")
@pytest.mark.parametrize(("steps", "calls"), [([], 2), (TOUCH, 3)], ids=["silent", "busy"])
def test_a_subagent_s_tokens_count(cli, vendor, steps, calls):
    server = vendor(CLAUDE.log_in(cli), {"subagent": "Look.", "steps": [*steps, DONE]}, *TOUCH)
    cli.run(*CLAUDE.run, "--max-tokens", "1200").expect(4)
    assert len(server.calls) == calls


@with_real(CLAUDE, PI_CLAUDE)
def test_a_spent_plan_and_a_refused_token_fail_by_their_kind(cli, vendor, kind):
    account = kind.log_in(cli)
    server = vendor(account, {"fail": 429, "retry_after": 86400})
    assert cli.run(*kind.run, "--timeout", "120").expect(1).end["failure"] == "quota"
    assert "Go." in json.dumps(server.model.requests[0].body)
    account.revoked = True
    assert cli.run(*kind.run, "--timeout", "120").expect(1).end["failure"] == "auth"
