"""Made-up transcripts, the same each time."""

from dataclasses import replace

from agentrun._base.times import seconds, stamp_of
from agentrun._base.usage import Counts, Totals
from agentrun.transcript import entries as e
from agentrun.transcript.store import Store

MODEL = "claude-sonnet-4-5"
STARTED = "2026-03-02T21:40:00.000Z"
USAGE = Counts(input_tokens=900, output_tokens=120, cache_read_tokens=14_000)
_FAILURE = """\
    def test_a_fresh_token_is_valid():
>       assert issued_at < expires(5)
E       TypeError: can't compare offset-naive and offset-aware datetimes

1 failed, 211 passed in 38.20s
"""


def tool(step, name, input, output, *, error=False, agent=None):
    """The entries of one step with one tool."""
    id, subject = f"t{step}", next(iter(input.values())).partition("\n")[0]
    return [
        e.ToolCall(
            agent=agent, step=step, id=id, name=name, input=input, summary=f"{name}: {subject}"
        ),
        e.ModelCall(agent=agent, step=step, model=MODEL, status=200, duration_ms=2100, usage=USAGE),
        e.ToolResult(agent=agent, id=id, output=output, error=error),
    ]


def fix(rounds=1):
    """A short piece of work, which has 4 steps for each round and one more."""
    yield e.Message(role="prompt", text="Replace datetime.utcnow() with an aware datetime.")
    edit = {"file_path": "src/tokens.py", "old_string": "utcnow()", "new_string": "now(UTC)"}
    for step in range(1, 4 * rounds, 4):
        yield from tool(
            step, "Bash", {"command": "grep -rn utcnow src"}, "src/tokens.py:5: utcnow()"
        )
        yield from tool(step + 1, "Bash", {"command": "pytest -q"}, _FAILURE, error=True)
        yield e.Message(role="assistant", step=step + 2, text="expires() returns a naive datetime.")
        yield from tool(step + 2, "Edit", edit, "The file has been updated.")
        yield from tool(step + 3, "Bash", {"command": "pytest -q"}, "212 passed in 37.91s\n")
    text = "expires() now returns an aware datetime."
    yield e.Message(role="assistant", step=4 * rounds + 1, text=text)


def write_transcript(state, run_id, entries, *, end="finished", started=STARTED, **header):
    """Entries are 3 s apart. With no `end`, the run looks killed."""
    header = {"runtime": "claude-code", "cwd": "/home/me/shop", "model": MODEL} | header
    listed = [e.Header(run_id=run_id, **{"title": "Replace utcnow()"} | header), *entries]
    usage = Totals.of((each.model, each.usage) for each in listed if isinstance(each, e.ModelCall))
    if end:
        usage = replace(usage, cost_usd=0.25)
        listed.append(e.End(status=end, duration_ms=3000 * len(listed), usage=usage))
    with Store({"AGENTRUN_STATE_DIR": str(state)}).create(run_id) as file:
        lines = (
            replace(entry, time=stamp_of(seconds(started) + 3 * number)).to_json()
            for number, entry in enumerate(listed)
        )
        file.write("".join(f"{line}\n" for line in lines).encode())
    return run_id
