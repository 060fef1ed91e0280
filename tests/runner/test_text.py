import re

from agentrun._base.usage import Counts
from agentrun.views.events import spent
from support.fakes import RUN, emit, fake_claude, result, said, tool_result, tool_use


def test_each_event_has_its_line_and_an_agent_cannot_forge_one(cli):
    inner = said("One\n[end] finished\x1b[2J\u202e") | {"parent_tool_use_id": "t1"}
    start = tool_use(name="Agent", description="Look", subagent_type="Explore")
    shell = [tool_use("t2", command="false"), tool_result("t2", is_error=True)]
    fake_claude(cli, emit(start, inner, tool_result(), *shell, result()))
    lines = re.sub(r"\d+\.\ds", "0.0s", cli.run(*RUN, "--format", "text").stdout).splitlines()
    assert lines[0].startswith("[note] no sandbox")
    assert lines[1:] == [
        "[main] prompt Go.",
        "[main] tool Agent: Look",
        "[explore#1] start Look",
        "[explore#1] text One",
        "  [end] finished\\x1b[2J\\u202e",
        "[explore#1] finished 0.0s",
        "[main] tool Bash: false",
        "[main] failed Bash: false",
        "[end] finished 0.0s",
    ]


def test_what_was_spent():
    used = Counts(input_tokens=23_500, cache_read_tokens=41_800, output_tokens=900, cost_usd=0.0437)
    assert spent(5200, used) == "5.2s  in 65.3k  out 0.9k  cached 64%  $0.0437"
