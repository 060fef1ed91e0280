"""Bad input is rejected before any agent starts, and nothing is recorded."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentrun
from agentrun.delegation.request import new_request, resolve_terms
from agentrun.delegation.task import DelegationRequest
from agentrun.delegation.workspace.patterns import checked_scope
from agentrun.options.settings import Profile, Settings
from agentrun.options.values import OPTIONS, Options
from support.harness import KEY
from support.restricted import without


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"repo": "../home"}, "is not in a git repository"),
        ({"repo": "nowhere"}, "is not a folder"),
        ({"base": "mian"}, "(did you mean 'main'?)"),
        ({"base": "HEAD:README"}, "is not a commit"),
        ({"base": "--all"}, "--base takes a name"),
        ({"agents": ["claude", "codx"]}, "(did you mean 'codex'?)"),
        ({"agents": []}, "no agent"),
        ({"scope": ["../other"]}, "leaves the repository"),
        ({"scope": ["src/../../x"]}, "leaves the repository"),
        ({"scope": ["/etc/passwd"]}, "leaves the repository"),
        ({"scope": ["!tests/"]}, "nothing is left"),
        ({"scope": ["a\nb"]}, "not one pattern"),
        ({"check": [" "]}, "--check takes text"),
        ({"copy": ["../home"]}, "not among the repository's files"),
        ({"copy": [".git/config"]}, "not among the repository's files"),
        ({"copy": [".env"]}, "no such file"),
        ({"copy": ["README"]}, "is tracked"),
        ({"repair": -1}, "from 0 to 100"),
        ({"check_timeout": 0}, "--check-timeout takes a number above 0"),
        ({"setup_allow_host": ["@npm"]}, "there is none"),
        ({"setup": ["true"], "setup_allow_host": ["@npn"]}, "@npn"),
        ({"allow_write": ["src"]}, "would open your checkout"),
        ({"image": ["README"]}, "is not PNG"),
        ({"env": ["UNSET"]}, "it is not set"),
        ({"cwd": "."}, "--repo"),
        ({"checks": ["true"]}, "(did you mean 'check'?)"),
        ({"work": "feed"}, "feed"),
        ({"rerun": True}, "add --key"),
    ],
    ids=str,
)
def test_names_the_cause(delegation, as_user, options, cause):
    options = {"agents": ["claude"], "prompt": "Go.", "script": "demo"} | options
    with pytest.raises(agentrun.Rejected) as caught:
        agentrun.delegate(**options)
    assert cause in str(caught.value)
    assert (
        not (delegation.state / "delegations").exists() and not (delegation.state / "clis").exists()
    )


def test_a_rejection_is_reported_as_for_a_run(cli, bare_delegation):
    cli.git("init")
    assert "has no commit yet" in cli.run(*bare_delegation.args("--agent", "claude")).rejection()
    assert "did you mean '--scope'" in cli.run("delegate", "--scop", "x").rejection()
    cli.repo()
    inside = {"AGENTRUN_STATE_DIR": cli.cwd / "state"}
    assert (
        "inside the repo"
        in cli.run(*bare_delegation.args("--agent", "claude"), env=inside).rejection()
    )
    assert cli.git("status", "--porcelain") == ""


def test_one_base_url_does_not_get_the_keys_of_two_model_services(cli, delegation):
    args = ["delegate", "--agent", "claude", "--agent", "codex", "--prompt", "Go.", "--dry-run"]
    args += ["--base-url", "http://127.0.0.1:9"]
    keys = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY[::-1]}
    assert "codex is not on PATH" in cli.run(*args, env=keys).expect(0).stdout
    cli.program("codex", "exit 9")
    assert "different model services, from claude and codex" in cli.run(*args, env=keys).rejection()


def test_no_sandbox_is_a_rejection_and_no_reason_to_fall_back(cli, delegation):
    cli.program("bwrap", "echo 'setting up uid map: Permission denied' >&2; exit 1")
    done = cli.run(
        *delegation.args("--agent", "claude", "--sandbox", "on"), prefix=without("landlock")
    )
    assert "the sandbox cannot start" in done.rejection()


TERMS = [name for name, option in OPTIONS.items() if option.level == "delegation"]
NO_SETTINGS = Settings(None, Profile("", True, {}, {}), {})
VALUES = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists)


@given(st.dictionaries(st.sampled_from([*TERMS, "env", "timeout"]), VALUES, max_size=2))
def test_any_options_make_a_request_that_survives_json_or_a_rejection(options):
    try:
        terms = resolve_terms(
            Options.parse({"agents": "claude"} | options, "delegate"), NO_SETTINGS
        )
        request, _ = new_request("Go.", terms, NO_SETTINGS, os.sep)
        checked_scope(request.scope, "/no/such/repo")
    except agentrun.Rejected:
        return
    stored = json.loads(json.dumps(request.to_dict(), allow_nan=False))
    assert DelegationRequest.from_dict(stored).to_dict() == request.to_dict()
