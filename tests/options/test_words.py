"""The quick reader of plain flags gives what argparse gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.cli.commands import exec, run
from agentrun.options.values import OPTIONS, options_of
from agentrun.options.words import plain_flags
from agentrun.runner.inputs.prompt import PROMPT_FLAGS

COMMANDS = {"run": (run.parser(), PROMPT_FLAGS), "exec": (exec.parser(), {})}
FLAGS = st.sampled_from([*(each.flag for each in OPTIONS.values()), *PROMPT_FLAGS, "--dry-run"])
VALUES = st.sampled_from(["", "a", "a b", "a=b", "@file", "-", "-1", "-v", "--env", "--env=A"])


@pytest.mark.parametrize("command", COMMANDS)
def test_each_flag_is_read_as_argparse_reads_it(command):
    parser, own = COMMANDS[command]
    words = [word for flag in own for word in (flag, "text")]
    for option in options_of(command).values():
        if option.flag != "--":
            words += [option.flag] if option.is_switch else [option.flag, "a", option.flag, ""]
    for each in (words, []):
        assert vars(plain_flags(each, command, own)) == vars(parser.parse(each))


@given(st.sampled_from(list(COMMANDS)), st.lists(st.tuples(FLAGS, VALUES) | st.tuples(FLAGS)))
def test_any_other_command_line_is_left_to_argparse(command, groups):
    parser, own = COMMANDS[command]
    for words in ([word for group in groups for word in group], *groups):
        if flags := plain_flags(words, command, own):
            assert vars(flags) == vars(parser.parse(words))
