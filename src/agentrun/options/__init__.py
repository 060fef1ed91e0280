"""Declares each option once, and derives its flag, variable, config key and task field from that.

declarations/   the options, by subject
spec, types     what a declaration can say
values          `Options`: validated values, and how layers of them merge
flags, parser   the command line
settings        the config file and the `AGENTRUN_*` variables (sources, cache)
"""
