"""Records the fixtures anew. acme must be on PATH, and this plugin installed."""

from pathlib import Path

from agentrun.testing import record

FIXTURES = Path(__file__).with_name("fixtures")

record("acme", "task", [{"run": "echo hello"}, {"run": "exit 3"}, {"say": "Done."}]).save(FIXTURES)
record("acme", "refused", [{"fail": 400}]).save(FIXTURES)
