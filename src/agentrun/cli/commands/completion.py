"""`agentrun completion`: generates a shell completion script from the commands' parsers."""

import argparse
import importlib
import re
from collections.abc import Iterable, Mapping, Sequence

import shtab

from agentrun.cli.commands import run
from agentrun.cli.main import COMMANDS
from agentrun.errors import Rejected
from agentrun.install import discovery
from agentrun.network.rules import PRESETS
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.views import streams

_EXAMPLES = """\
examples:
  agentrun completion bash > ~/.local/share/bash-completion/completions/agentrun
  agentrun completion zsh > ~/.zfunc/_agentrun      with ~/.zfunc in $fpath, before compinit
  agentrun completion fish > ~/.config/fish/completions/agentrun.fish

The script contains the runtimes and profiles that exist now. Generate it again when they change.
"""
#: Names become part of the script, so one that a shell could read as code is left out.
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


def parser() -> Parser:
    parser = Parser(
        prog="agentrun completion",
        description="Print a script that completes commands, runtimes, profiles and flags.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser


def main(argv: Sequence[str]) -> int:
    shell = parser().parse(argv).shell
    script = shtab.complete(_combined_parser(), shell)
    if shell == "zsh":  # shtab's form for a list of arguments completes only the first
        script = script.replace('"(*)::', '"*:')
    streams.print_line(script)
    return 0


def _combined_parser() -> argparse.ArgumentParser:
    """Build one parser that has every command. It is used only for completion."""
    agents = dict.fromkeys(_profiles(), "run this profile")
    agents |= dict.fromkeys(_installed(discovery.RUNTIMES), "run this agent")
    values = {
        "RUNTIME": sorted(agents),
        "AGENT": sorted(agents),
        "PROVIDER": _installed(discovery.PROVIDERS),
        "HOST[:PORT]": list(PRESETS),
    }
    top = argparse.ArgumentParser(prog="agentrun")
    top.add_argument("--version", action="store_true", help="print the version")
    commands = top.add_subparsers()
    for name, purpose in sorted((agents | COMMANDS).items()):
        own = importlib.import_module(f"agentrun.cli.commands.{name}") if name in COMMANDS else run
        parent = _with_values(own.parser(), values)
        commands.add_parser(name, help=purpose, parents=[parent], add_help=False)
    return top


def _with_values(
    parser: argparse.ArgumentParser, values: Mapping[str, list[str]]
) -> argparse.ArgumentParser:
    """Tell shtab how to complete each value, based on its metavar."""
    paths = {"FILE": shtab.FILE, "PATH": shtab.FILE, "DIR": shtab.DIRECTORY}
    for action in parser._actions:
        word = str(action.metavar)
        if ":" in word:  # zsh would read it as the end of a field
            action.metavar = word.partition(":")[0].rstrip("[")
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                _with_values(child, values)
        elif word in paths:
            vars(action)["complete"] = paths[word]
        elif word in values:
            action.choices = values[word]
        elif re.fullmatch(r"[a-z]+(\|[a-z]+)+", word):
            action.choices = word.split("|")
    return parser


def _installed(group: str) -> list[str]:
    return _plain(entry.name for entry in discovery.entries(group))


def _profiles() -> list[str]:
    """List the profiles. Bad settings only give a warning: this may run when a shell starts."""
    try:
        return _plain(name for name, each in load_settings().profiles.items() if each.enabled)
    except Rejected as error:
        streams.warn(f"profiles are not completed: {error}")
        return []


def _plain(names: Iterable[str]) -> list[str]:
    return sorted(set(filter(_PLAIN.fullmatch, names)))
