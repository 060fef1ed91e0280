"""How `.agentrun.toml` is read and layered. These tests plan a task, and run no agent."""

import pytest
import tomli_w
from hypothesis import given as for_all
from hypothesis import strategies as st

from agentrun.delegation.project.file import ProjectFile
from agentrun.errors import Rejected
from agentrun.options.values import KEYS, OPTIONS
from project.harness import FILE, planned, rejection

pytestmark = pytest.mark.usefixtures("as_user")


def test_the_order_is_flag_variable_profile_file_config(project, monkeypatch):
    project.config('repair = 1\ncheck_timeout = 7\n[profiles.own]\nruntime = "claude"\nrepair = 3')
    assert planned().repair == 1
    project.commit(repair=2)
    assert (planned().repair, planned().check_timeout) == (2, 7)
    assert planned(agents=["own"]).repair == 3
    assert planned(no_project=True).repair == 1
    assert [planned(repair=n).repair for n in (0, 1)] == [0, 1]  # the default, and the config's
    monkeypatch.setenv("AGENTRUN_REPAIR", "4")
    assert (planned().repair, planned(agents=["own"]).repair, planned(repair=5).repair) == (4, 4, 5)


def test_a_run_option_has_the_same_order(project, monkeypatch):
    project.config(
        'append_system_prompt = "top"\n[profiles.own]\nruntime = "claude"\n'
        'append_system_prompt = "own"'
    )
    project.commit(append_system_prompt="file")
    assert planned().options.append_system_prompt == "file"
    assert planned(agents=["own"]).options.append_system_prompt is None  # left to the profile
    assert "the profile own overrides `append_system_prompt`" in rejection(agents=["own", "codex"])
    both = planned(agents=["own", "codex"], append_system_prompt="flag")
    assert both.options.append_system_prompt == "flag"
    monkeypatch.setenv("AGENTRUN_APPEND_SYSTEM_PROMPT", "variable")
    assert planned().options.append_system_prompt is None


def test_flags_and_the_file_complete_and_clear_each_other(project):
    assert "nothing can be proven without a check" in rejection(require_proof=True)
    project.commit(check=["true"], tests=["t/"], check_timeout=9, require_proof=True)
    task = planned(require_proof=True, junit=["j.xml"])
    assert (task.check, task.junit, task.check_timeout) == (("true",), ("j.xml",), 9)
    task = planned(no_proof=True, check=[])
    assert (task.require_proof, task.tests, task.check) == (False, (), ())


def test_denied_paths_add_up(project):
    digest = project.commit(deny_read=["keys"])
    task = planned(deny_read=["/etc/x"], trust_project=digest)
    assert task.options.deny_read == (f"{project.repo}/keys", "/etc/x")
    assert not task.given.keys() & {"trust_project", "no_project"}  # older workers reject them


def test_only_the_base_commit_counts_and_another_copy_is_reported(cli, project):
    cli.write(project.repo / FILE, 'check = ["draft"]')
    task = planned()
    assert task.check == () and "is not in the base" in task.warnings[0]
    project.commit('check = ["first"]\n')
    cli.write(project.repo / FILE, 'check = ["first"]\r\n')
    assert not any("differs" in warning for warning in planned().warnings)
    cli.write(project.repo / FILE, "not TOML")
    task = planned()
    assert task.check == ("first",) and f"your copy of {FILE} differs" in task.warnings[0]
    project.commit(check=["second"])
    assert (planned().check, planned().warnings) == (("second",), ())
    assert planned(base="HEAD~").check == ("first",)
    assert planned(repo="src").check == ("second",)


def test_a_link_is_not_followed(cli, project):
    (project.repo / FILE).symlink_to(cli.write("outside.toml", 'check = ["true"]'))
    cli.git("add", "-A")
    cli.git("commit", "-m", "Link")
    assert "is a link or a folder" in rejection()


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('checks = ["x"]', "unknown key `checks` (did you mean 'check'?)"),
        ('check-dir = "src"', "(did you mean 'check_dir'?)"),
        ('[terms]\ncheck = ["x"]', "write every key at the top"),
        ("[profiles.a]", "cannot have profiles"),
        ('repair = "often"', "`repair` takes a whole number"),
        ("check = [", "is not valid TOML"),
        ('hidden_check = ["x"]', "`hidden_check` cannot be set by a repository"),
        ('scope = ["../x"]', "`scope`: --scope ../x leaves the repository"),
        ('check_dir = "../x"', "`check_dir`: --check-dir ../x is not a path in the checkout"),
        ('check_dir = "README"', "`check_dir`: --check-dir README is not a folder of the base"),
        pytest.param("#" * (1 << 20) + "\n", "over the limit of 1 MiB", id="large"),
    ],
)
def test_an_error_names_the_file(project, text, told):
    project.commit(text)
    assert FILE in (message := rejection()) and told in message
    assert planned(no_project=True).check == ()


def test_a_setup_needs_trust_to_get_the_variables_of_the_users_settings(project):
    project.config('setup_env = ["NPM_TOKEN=made-up-0123456789"]')
    digest = project.commit(setup=["npm ci"])
    assert "cannot set `setup`, which would get your `setup_env`" in rejection()
    assert planned(trust_project=digest).setup_env == ("NPM_TOKEN",)  # and not its value
    assert planned(setup_env=["A=b"]).setup_env == ("A",)


def test_the_file_names_agents_whose_profiles_then_apply(project):
    project.config('agents = ["codex"]\n[profiles.own]\nruntime = "claude"\nrepair = 3')
    task = planned(agents=None, trust_project=project.commit(agents=["own"], repair=1))
    assert (task.agents, task.repair) == (("own",), 3)


def test_with_no_agent_named_one_that_is_ready_is_chosen(cli, project, monkeypatch):
    cli.program("codex", "exit 1")
    assert "no installed CLI is ready (claude-code: " in rejection(here=True, agents=None)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-0123456789abcdef")
    task = planned(here=True, agents=None)
    assert task.agents == ("codex",) and "no agent is named, so codex is used" in task.warnings[0]
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-made-up-0123456789abcdeg")
    assert planned(here=True, agents=None).agents == ("claude-code",)
    project.config("[profiles.claude]\nenabled = false\n[profiles.codex]\nrepair = 3")
    task = planned(here=True, agents=None)
    assert (task.agents, task.repair) == (("codex",), 3)


class Folder:
    root = "/repo"


_TEXT = st.text(st.characters(codec="utf-8"), max_size=12)
_VALUES = st.recursive(
    st.one_of(_TEXT, st.booleans(), st.integers(-2, 200), st.floats(), st.dates()),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(_TEXT, inner, max_size=2)),
    max_leaves=4,
)


@for_all(
    st.dictionaries(st.one_of(st.sampled_from(sorted(KEYS)), _TEXT), _VALUES, max_size=2),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_document_is_rejected_or_has_each_unsafe_key_listed(document, encoding, newline):
    def read(content):
        try:
            file = ProjectFile(source=Folder, commit=None, content=content)
            return repr(file.layer.values), file.unsafe
        except Rejected as error:
            assert FILE in str(error)
            return None

    text = tomli_w.dumps(document)
    found = read(text.encode())
    assert found == read(text.replace("\n", newline).encode(encoding))
    if found:
        kinds = {KEYS[key].name: KEYS[key].in_project for key in document}
        assert "never" not in kinds.values()
        assert {*found[1]} == {name for name in kinds if kinds[name] == "trusted"}


def test_the_safe_options_are_these():
    """Add one only if it gives an agent no access, and runs nothing outside the sandbox."""
    assert {name for name, option in OPTIONS.items() if option.in_project == "safe"} == {
        *("setup", "setup_key", "check", "check_dir", "check_timeout", "scope", "tests", "junit"),
        *("require_proof", "no_proof", "repair", "handoff", "allow_no_change"),
        *("commit_convention", "repo_instructions", "append_system_prompt"),
    }
