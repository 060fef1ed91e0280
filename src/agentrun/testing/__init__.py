"""Tools for testing plugins, and programs that use agentrun. They need no test framework.

`agentrun.testing.model_server` is a fake model service, and `agentrun.testing.provider` checks a
Work provider. The names here are for runtimes.
"""

from agentrun.testing.conformance import check_runtime
from agentrun.testing.fixture import Fixture, fixtures_in
from agentrun.testing.playback import Replayed, fake_cli, replay
from agentrun.testing.recording import record

__all__ = ["Fixture", "Replayed", "check_runtime", "fake_cli", "fixtures_in", "record", "replay"]
