"""Turns the options of a request into flags, and parsed flags back into options."""

import argparse
from collections.abc import Iterable
from typing import Any

from agentrun.options.values import EXEC_OPTIONS, OPTIONS

__all__ = ["EXEC_OPTIONS", "RUN_OPTIONS", "add_options", "given_flags"]

#: All but the runtime args, which follow `--`.
RUN_OPTIONS = tuple(name for name in OPTIONS if name != "args")


def add_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    groups: dict[str, Any] = {}
    for option in map(OPTIONS.__getitem__, names):
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        shape: dict[str, Any] = {"metavar": option.metavar or "|".join(option.choices)}
        if option.is_switch:
            shape = {"action": "store_true"}
        elif option.repeats:
            shape["action"] = "append"
        help = option.help + (" (repeats)" if option.repeats else "")
        groups[option.group].add_argument(option.flag, default=None, help=help, **shape)


def given_flags(namespace: argparse.Namespace) -> dict[str, Any]:
    """The options that the command line set."""
    return {n: v for n, v in vars(namespace).items() if n in OPTIONS and v is not None}
