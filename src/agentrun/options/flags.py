"""Turns option declarations into flags, and parsed flags into `Options`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from agentrun.options.spec import DELEGATIONS, Command, Option
from agentrun.options.values import OPTIONS, Options

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from types import SimpleNamespace

#: A parsed command line, from a `Parser` or from `plain_flags`.
Flags: TypeAlias = "Namespace | SimpleNamespace"


def add_flags(
    parser: "ArgumentParser",
    command: Command,
    keep: Callable[[Option[Any]], object] = lambda _: True,
) -> None:
    """Add the command's flags. `keep` selects some of them."""
    from argparse import SUPPRESS

    groups: dict[str, Any] = {}
    for option in OPTIONS.values():
        shape: dict[str, Any] = {"dest": option.name, "default": None}
        if option.is_switch:
            shape["action"] = "store_true"
        else:
            shape |= {
                "metavar": option.metavar,
                "action": "append" if option.type.repeats else None,
            }
        if command not in option.commands:
            if option.instead and command in DELEGATIONS:  # so that the rejection has the advice
                parser.add_argument(option.flag, help=SUPPRESS, **shape)
        elif option.flag != "--" and keep(option):
            if option.title not in groups:
                groups[option.title] = parser.add_argument_group(option.title)
            group, opposite = groups[option.title], option.opposite_flag
            group.add_argument(option.flag, help=help_text(option), **shape)
            if option.is_switch:
                shape["action"] = "store_false"
                group.add_argument(opposite, help=f"the opposite of {option.flag}", **shape)


def help_text(option: Option[Any]) -> str:
    default = option.type.default
    if option.type.repeats:
        return f"{option.help} (repeats)"
    shown = f"{default:g}" if isinstance(default, float) else default
    if default and option.metavar == "SIZE":
        from agentrun._base.resources import format_size

        shown = format_size(default)
    return f"{option.help} (default: {shown})" if default else option.help


def read_flags(flags: Flags, command: Command, args: Sequence[str] = ()) -> Options:
    """The options that the command line sets. `args` is what follows `--`."""
    given = Options.parse({n: v for n, v in vars(flags).items() if n in OPTIONS}, command)
    return given.replace(args=OPTIONS["args"].parse(args) if args else None)
