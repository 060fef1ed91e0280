"""The gated probe, with a fake CLI as the only one on PATH and a local server as its provider."""

import json
import re
from pathlib import Path

import pytest

from agentrun.testing.model_server import ModelServer
from delegation.harness import CALL_MODEL, CANONICAL, FLAGS
from support.harness import KEY, wait_for
from support.programs import ROOT

pytestmark = pytest.mark.tool("curl")
GATE, PROFILE = "RUN_REAL_AGENT_EXEC", "AGENT_EXEC_REAL_PROFILE"
WRITE = "echo U5-REAL-PROBE-MARKER > src/u5-marker.txt"
CELLS = ("probe", "model_receipt", "transport", "changed_paths", "retention", "canonical_checkout")


def environment(server, profile="claude"):
    return {GATE: "1", PROFILE: profile, "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": server.url}


def probe(delegation, script, code, model=(), profile="claude", **env):
    delegation.agent(script, "auto")
    with ModelServer(model, key=KEY) as server:
        done = delegation.cli.run("probe", "--json", env=environment(server, profile) | env)
    (row,) = [row for row in json.loads(done.expect(code).stdout) if row["conclusion"] != "NOT_RUN"]
    assert row["conclusion"] == {0: "PASS", 1: "failed", 5: "unavailable"}[code]
    return row


@pytest.fixture
def started(cli):
    """A file that appears if any CLI is started."""
    for name in ("claude", "codex"):
        cli.program(name, f"touch {cli.root}/started")
    return cli.root / "started"


@pytest.mark.parametrize("gate", [None, "true", "0", "1 "])
def test_only_exactly_1_opens_the_gate(cli, started, gate):
    env = {GATE: gate, PROFILE: "claude"}
    rows = json.loads(cli.run("probe", "--json", env=env).expect(0).stdout)
    names = {"cursor", "antigravity", "claude", "codex", "pi", "kimi", "opencode"}
    assert names <= {row["profile"] for row in rows} and not started.exists()
    assert {row[cell] for row in rows for cell in (*CELLS, "conclusion")} == {"NOT_RUN"}


@pytest.mark.parametrize("profile", [None, " ", "claude,codex", "claude codex", "claude,", "cloud"])
def test_anything_but_one_known_profile_is_rejected(cli, started, profile):
    done = cli.run("probe", env={GATE: "1", PROFILE: profile}).expect(2)
    assert done.stdout == "" and done.stderr.count("\n") == 1 and not started.exists()


def test_the_manual_shows_every_real_probe_as_not_run(cli):
    table = cli.run("probe").expect(0).stdout.partition("\n\n")[0].splitlines()
    manual = (ROOT / "docs/guides/probe.md").read_text().splitlines()
    rows = [re.findall(r"[\w-]+", line) for line in manual if line.endswith("NOT_RUN |")]
    assert rows == [line.split() for line in table[1:]]


def test_a_pass_fills_the_row_and_keeps_the_repository_and_receipt(cli, bare_delegation):
    config = 'model = "other"\n[profiles.claude]\nenabled = false\n'
    cli.write(cli.home / ".config/agentrun/config.toml", config)
    row = probe(bare_delegation, f"{CALL_MODEL}; {WRITE}", 0, profile="claude-code")
    assert [row[cell] for cell in ("profile", *CELLS)] == [
        *("claude", "real", "verified", "created", "src/u5-marker.txt", "workspace kept"),
        "unchanged",
    ]
    assert row in json.loads(cli.run("probe", "--json").expect(0).stdout)
    receipt = json.loads(cli.run("show", row["receipt"], "--json").stdout)
    status = cli.git("status", "--porcelain", "--branch", cwd=receipt["repo"])
    assert status == "## feature/u5-real-probe\n" and list(cli.cwd.iterdir()) == []
    assert Path(receipt["workspace"], "src/u5-marker.txt").read_bytes() == b"U5-REAL-PROBE-MARKER\n"
    logs = Path(receipt["workspace"]).parent.glob("*check*.log")
    assert [log.name for log in logs] == ["0.check-1.log"]  # no run on the base, for a proof


def test_a_model_that_cannot_be_observed_is_told_and_passes(bare_delegation):
    assert probe(bare_delegation, WRITE, 0)["model_receipt"] == "not-observable"


def test_another_model_fails(bare_delegation):
    call = CALL_MODEL.replace("wanted-1", "claude-sonnet-4-5")
    row = probe(bare_delegation, f"{call}; {WRITE}", 1, {"model": "claude-haiku-4-5", "steps": []})
    assert (row["model_receipt"], row["transport"]) == ("mismatch", "none")


def test_a_missing_cli_is_unavailable(bare_delegation):
    assert "codex is not on PATH" in probe(bare_delegation, WRITE, 5, profile="codex")["reason"]


def test_help_that_lacks_a_flag_is_unavailable_and_the_agent_is_not_started(cli, bare_delegation):
    bare_delegation.install_claude(FLAGS.replace("--output-format", ""))
    assert "lacks --output-format" in probe(bare_delegation, f"touch {cli.root}/ran", 5)["reason"]
    assert not (cli.root / "ran").exists()


@pytest.mark.parametrize("key", [None, KEY[::-1]])
def test_a_server_that_refuses_the_key_or_its_absence_is_unavailable(bare_delegation, key):
    table = probe(bare_delegation, f"{CALL_MODEL}; {WRITE}", 5, ANTHROPIC_API_KEY=key)
    assert "401" in table["reason"]


def test_a_spent_quota_is_unavailable_and_a_later_probe_still_tries(bare_delegation):
    cli, steps = bare_delegation.cli, [{"fail": 429, "retry_after": 9000, "times": 1}]
    bare_delegation.agent(f"{CALL_MODEL}; {WRITE}", "auto")
    with ModelServer(steps, key=KEY) as server:
        assert "429" in cli.run("probe", env=environment(server)).expect(5).stdout
        assert len(list(bare_delegation.state.glob("quotas/*"))) == 1
        cli.run("probe", env=environment(server)).expect(0)
    assert list(bare_delegation.state.glob("quotas/*")) == []


@pytest.mark.parametrize("script", [":", "exit 1"])
def test_no_marker_is_unavailable(bare_delegation, script):
    row = probe(bare_delegation, script, 5)
    assert (row["changed_paths"], row["retention"]) == ("none", "restored")


@pytest.mark.parametrize("rest", ["", "\\r\\n", "\\n\\n", "\\000\\n"])
def test_other_bytes_fail(bare_delegation, rest):
    row = probe(bare_delegation, f"printf 'U5-REAL-PROBE-MARKER{rest}' > src/u5-marker.txt", 1)
    assert "does not contain exactly the marker" in row["reason"]


def test_a_change_out_of_scope_fails(bare_delegation):
    row = probe(bare_delegation, f"{WRITE}; touch src/other", 1)
    assert (row["reason"], row["transport"]) == ("out of scope: src/other", "none")


@pytest.mark.parametrize("also", [WRITE, ":"])
def test_a_changed_checkout_fails(bare_delegation, also):
    row = probe(bare_delegation, f"{also}; cd {CANONICAL}; {WRITE}", 1)
    assert row["canonical_checkout"] == "changed"


def test_one_probe_of_a_profile_at_a_time(cli, bare_delegation):
    here, go = cli.root / "here", cli.root / "go"
    bare_delegation.agent(f"touch {here}; until [ -e {go} ]; do sleep 0.05; done; {WRITE}", "auto")
    with ModelServer() as server:
        first = cli.start("probe", env=environment(server))
        wait_for(here.exists, "the first probe")
        second = cli.run("probe", env=environment(server, "claude-code")).expect(2)
        assert "another probe of claude is running" in second.stderr
        cli.run("probe", env=environment(server, "codex")).expect(5)
        go.touch()
        cli.finish(first).expect(0)


def test_a_script_cannot_pass_for_a_real_probe(cli, started):
    env = {GATE: "1", PROFILE: "claude", "AGENTRUN_SCRIPT": "demo"}
    assert "cannot use a script" in cli.run("probe", env=env).expect(2).stderr
    assert not started.exists()
