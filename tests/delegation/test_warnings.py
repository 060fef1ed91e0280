"""Terms that are valid but probably a slip get a warning before any agent starts."""

import random
import subprocess

import pytest

from agentrun.delegation.git.repository import Repository
from agentrun.delegation.shell_lines import ignores_a_failure
from agentrun.delegation.workspace.scope_warnings import pattern_warnings
from delegation.harness import receipt_of

#: In each, `false` stands for a test that fails, and `ls` for one that passes.
IGNORED = [
    "false\necho done",
    "false\r\nls\r\n",
    "# a comment\n\nfalse # isn't \\\nls",
    "ls && false\nls",
    "false\nset -e\nls",
    "set -e\nset +e\nfalse\nls",
    "set -u\nfalse\nls",
    "#!/bin/sh -e\nfalse\nls",
    "ls 'set -e'\nfalse\nls",
    "if true; then\n  false\nfi\nls",
    "case a in\n  a) false;;\nesac\nls",
    "false <<END\nit's text\nEND\nls",
    "echo if | false\nls",
    "false 2>&1\nls",
]
NOTICED = [
    "false",
    "\nfalse\n\n# the end\n",
    "set -e\nfalse\nls",
    "set -eu; ls\nfalse\nls",
    "set -u -e\nfalse\nls",
    "set -o nounset -o errexit\nfalse\nls",
    "false &&\n\n  # then\n  ls",
    "false \\\n  && ls",
    "ls |\n  false",
    "false || exit 1\nls",
    "if ! false; then\n  exit 1\nfi\nls",
    "false\ncode=$?\nexit $code",
    "export A=1\nB=2\necho testing\nfalse",
    "sh -e <<'END'\nfalse\nls\nEND",
    "cat <<-A - <<B && false\n\tone\n\tA\ntwo\nB\n",
    "sh -ec 'false\nls'",
    'test "one\ntwo" = ""',
    "test $(\nls\nls\n) = ''",
    "for name in done fi; do\n  false\ndone",
    "case a in\n  b) ls;;\n  a) false;;\nesac",
    "check() {\n  false\n}\ncheck",
    "(\n  false\n)",
]


def passes(script, folder):
    done = subprocess.run(["/bin/sh", "-c", script], cwd=folder, capture_output=True, input=b"")
    return done.returncode == 0


@pytest.mark.parametrize("script", IGNORED + NOTICED)
def test_a_script_is_warned_about_if_the_shell_would_ignore_its_failure(script, tmp_path):
    expected = script in IGNORED
    assert ignores_a_failure(script) == expected
    assert passes(script.replace("\r", ""), tmp_path) == expected


@pytest.mark.parametrize("seed", range(5))
def test_any_text_is_read_and_lines_after_set_e_are_never_warned_about(seed):
    chance = random.Random(seed)
    pieces = [*"\n\n'\"`\\(){}#;&|$ a", "<<A", "\nA\n", "if ", "fi", "case ", "esac", "${"]
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.randrange(30)))
        assert not ignores_a_failure(f"set -e\n{text}")
        assert ignores_a_failure(f"make\nmake test #{text}")


def test_a_pattern_that_matches_nothing_is_named_with_the_nearest_name(cli):
    cli.repo(dict.fromkeys(("src/app.py", "src/keys/a", "tests/test_app.py", "a,b", "README"), ""))
    source = Repository(str(cli.cwd), cli.env)
    cases = {
        ("src/,tests/",): "so repeat --scope for each",
        ("src tests",): "so repeat --scope for each",
        ("{src,tests}/**",): "so repeat --scope for each",
        ("scr/",): "(did you mean 'src/'?)",
        ("scr",): "(did you mean 'src/'?)",
        ("/SRC/",): "(did you mean '/src/'?)",
        ("src/", "test/"): "(did you mean 'tests/'?)",
        ("scr/**/*.py",): "(did you mean 'src/**/*.py'?)",
        ("scr/new.c",): "(did you mean 'src/new.c'?)",
        ("src\\app.py",): "(did you mean 'src/app.py'?)",
        ("ap.py",): "(did you mean 'app.py'?)",
        ("src/", "!src/kyes/"): "(did you mean '!src/keys/'?)",
        ("lib/",): "so it can apply only to new files",
        ("*.js",): "so it can apply only to new files",
    }
    for scope, ending in cases.items():
        (warning,) = pattern_warnings("--scope", scope, source, "HEAD")
        assert warning.startswith(f"--scope {scope[-1]!r} matches no") and warning.endswith(ending)
    right = ["src", "/src/", "keys/", "*.py", "src/**", "*", "a,b", "NOTES.md", "src/fresh.c"]
    for scope in [*([each] for each in right), ["src/", "docs/"], ["*", "!*.lock"]]:
        assert list(pattern_warnings("--scope", scope, source, "HEAD")) == [], scope


def test_the_warnings_come_before_the_agent_and_stay_in_the_receipt(cli, delegation):
    terms = ["--scope", "scr/", "--scope", "README", "--setup", "false\nls"]
    terms += ["--check", "true", "--check", "false\necho done"]
    args = delegation.args(*delegation.agent("echo 2 > README"), *terms)
    done = cli.run(*args).expect(0)
    scope, setup, check = receipt_of(done)["warnings"][:3]
    assert scope == "--scope 'scr/' matches no file of the base (did you mean 'src/'?)"
    assert setup.startswith("--setup number 1 ")
    assert check.startswith("--check number 2 has several lines, and only the last line counts")
    before_start = done.stdout.partition('"type":"start"')[0].partition('"type": "start"')[0]
    assert scope in before_start and check in before_start and "receipt" not in before_start
    assert f"warning: {scope}" in cli.run(*args, "--dry-run").expect(0).stdout
