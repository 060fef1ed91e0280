"""A scripted run with all that a transcript must show, for a real CLI."""

from agentrun.transcript.store import Store

LONG = "\n".join(
    [
        "cat > poem.txt <<'END'",
        *(f'line {n}: "quoted", it\'s <b>é中</b> \\ $HOME {"la " * 20}end' for n in range(160)),
        "END",
        "head -n 120 poem.txt | cut -c 1-60; echo the last line",
    ]
)
FAILING = "echo about to fail; exit 3"
INNER = "echo from the subagent | tee inner.txt"
#: pi has no tool that starts a subagent.
WITHOUT_SUBAGENTS = {"pi"}


def run_scenario(cli, runtime):
    """Returns the result, and the store that has the run."""
    subagent = {"subagent": "Write inner.txt.", "steps": [{"run": INNER}, {"say": "Written."}]}
    steps = [
        {"run": LONG, "usage": {"output_tokens": 777}},
        {"run": FAILING},
        {"write": "notes.txt", "content": "A note.\n"},
        *([] if runtime.name in WITHOUT_SUBAGENTS else [subagent]),
        {"run": f"echo absolute > {cli.cwd}/absolute.txt"},
        {"say": "All done."},
    ]
    done = cli.run(runtime.name, "--script", cli.script(*steps), input="Do the five things.")
    return done.expect(0), Store(cli.env)
