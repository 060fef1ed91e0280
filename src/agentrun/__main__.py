import sys

from agentrun.cli.main import program

sys.exit(program())
