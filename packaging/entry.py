"""The first code of ours that runs in the binary."""

import sys

from agentrun.install import bootstrap

bootstrap.start()

from agentrun.cli.main import program  # noqa: E402  # nothing may read the environment before

sys.exit(program())
