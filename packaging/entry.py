"""The first code of ours that runs in the binary."""

import sys

from agentrun import frozen

frozen.start()

from agentrun.cli.main import program  # noqa: E402  # nothing may read the environment before

sys.exit(program())
