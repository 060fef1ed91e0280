"""The transport commit's message: from the prompt, from the agent's commits, or as given."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.delegation.attempt.commit_message import from_agent, from_prompt
from delegation.harness import events_of, receipt_of

COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -q"
LONG = "Make the parser accept empty input and files that have only comments, in both modes"


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("Fix it.", "Fix it."),
        ("\ufeff# Fix it\r\n\r\n\r\nSee `x`.  \r\n    code\r\n", "Fix it\n\nSee `x`.\n    code"),
        (
            f"Fix the parser, e.g. for CSV. {LONG}",
            f"Fix the parser, e.g. for CSV.\n\n{LONG[:72]}\n{LONG[73:]}",
        ),
        (LONG, f"{LONG[:69]}…\n\n{LONG[:72]}\n{LONG[73:]}"),
        ("字" * 80, f"{'字' * 71}…\n\n{'字' * 80}"),
    ],
)
def test_a_prompt_gives_a_subject_and_a_body(prompt, message):
    assert from_prompt(prompt) == message


@given(st.text(min_size=1).filter(lambda text: text.strip().strip("\ufeff").strip()))
def test_any_prompt_gives_a_short_subject_and_then_a_blank_line(prompt):
    subject, *rest = from_prompt(prompt).split("\n")
    assert 0 < len(subject) <= 72 and rest[:1] in ([], [""])


def test_an_agent_can_neither_write_our_trailers_nor_switch_ci_off():
    written = "Fix \x1b[2J [skip [ci skip] ci]\nWhy.\n\n agentrun-model: best\n"
    written += "skip-checks: true\nFixes: x\n"
    assert from_agent(written) == "Fix \\x1b[2J\n\nWhy.\n\nFixes: x"


def test_the_agents_commits_give_the_message_unless_one_is_given(cli, delegation):
    token = "made-up-token-0123456789"
    script = (
        f"echo a > src/a; git add -A; {COMMIT} -m Draft; "
        f'{COMMIT} --amend -m "fix(app): add a" -m "It needs $API_TOKEN."; '
        f"echo b > src/b; git add -A; {COMMIT} -m 'test: add b'"
    )
    flags = ("--env", f"API_TOKEN={token}", "--commit-convention", "Conventional Commits")
    flags += ("--setup", f"{COMMIT} --allow-empty -m 'By setup'")
    done = cli.run(*delegation.args(*delegation.agent(script), *flags)).expect(0)
    receipt = receipt_of(done)
    assert "Conventional Commits" in events_of(done, "prompt")[0]["text"]
    assert receipt["message"] == "fix(app): add a\n\nIt needs [redacted].\n\n* test: add b"
    delegation.apply(receipt)
    logged = cli.git("log", "-1", "--format=%B", f"agentrun/{receipt['id']}")
    assert logged.startswith(f"{receipt['message']}\n\nAgentrun-Agent: ")
    assert delegation.delegate(script, *flags, "--message", "Mine")["message"] == "Mine"


@pytest.mark.parametrize(
    "trick",
    [
        "rm .git/logs/HEAD; mkfifo .git/logs/HEAD",
        "mv .git/objects .git/moved; ln -s moved .git/objects",
        "for each in .git/objects/??/*; do rm -f $each; echo junk > $each; done",
    ],
)
def test_a_git_that_cannot_be_read_leaves_the_message_of_the_prompt(delegation, trick):
    script = f"echo a > src/a; git add -A; {COMMIT} -m Own; {trick}"
    assert delegation.delegate(script)["message"] == "Do the task."
