"""What is kept of a run."""

from agentrun.options import types
from agentrun.options.spec import AGENTS, Option, OptionGroup


class HistoryOptions(OptionGroup, title="output", commands=AGENTS):
    no_history = Option(types.SWITCH, "keep no transcript in the state dir")
