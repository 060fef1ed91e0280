"""Reads a command line without argparse, which would take a tenth of a run's start-up."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace

from agentrun.options.spec import Command
from agentrun.options.values import options_of


def split_args(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words before the first `--`, and those after it."""
    at = argv.index("--") if "--" in argv else len(argv)
    return list(argv[:at]), list(argv[at + 1 :])


def value_of(flag: str, words: Sequence[str]) -> str | None:
    """A flag's value, for when it is needed before the command line can be parsed."""
    found = None
    for before, word in zip(["", *words], words, strict=False):
        if before == flag:
            found = word
        elif word.startswith(f"{flag}=") and before not in ("--prompt", "--append-system-prompt"):
            found = word.partition("=")[2]
    return found


def plain_flags(
    words: Sequence[str], command: Command, own: Mapping[str, str] = {}
) -> SimpleNamespace | None:
    """What the command's parser would return, if the words are only switches and `--flag value`.

    It is None for anything else, such as `--help`, `--dry-run` or a mistake. `own` has the name for
    each of the command's flags that takes a value and is not an option.
    """
    options = {each.flag: each for each in options_of(command).values() if each.flag != "--"}
    values = dict.fromkeys([*own.values(), *(each.name for each in options.values())])
    rest = iter(words)
    for word in rest:
        option = options.get(word)
        if option and option.is_switch:
            values[option.name] = True
        elif not (option or word in own) or (value := next(rest, "-")).startswith("-"):
            return None
        elif option and option.type.repeats:
            values[option.name] = [*(values[option.name] or ()), value]
        else:
            values[option.name if option else own[word]] = value
    return SimpleNamespace(**values, dry_run=False)
