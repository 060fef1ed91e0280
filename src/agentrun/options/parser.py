"""An argument parser whose errors are rejections like any other."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from agentrun.errors import Rejected, nearest


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("allow_abbrev", False)  # an abbreviation would break with a new flag
        kwargs.setdefault("formatter_class", _formatter)
        super().__init__(*args, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise Rejected(f"{message}; see `{self.prog} --help`")

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """`parse_args`, with a hint for a misspelt flag. A flag's value may start with `-`."""
        namespace, unknown = self.parse_known_args(self._joined(argv))
        if unknown and unknown[0].startswith("-"):
            flag = unknown[0].partition("=")[0]  # its value may be a secret
            self.error(f"unknown option {flag}{nearest(flag, self._option_string_actions)}")
        if unknown:
            word = unknown[0].partition("=")[0]  # as after `--env NAME $TOKEN`, it may be a secret
            is_plain = len(word) <= 20 and re.fullmatch(r"[A-Za-z][a-z./-]*|[A-Z_]+", word)
            self.error("unexpected argument" + (f" {word!r}" if is_plain else ""))
        return namespace

    def _joined(self, argv: Sequence[str]) -> list[str]:
        """argparse would take `--prompt -v` for two flags, but reads `--prompt=-v` right."""
        flags = self._option_string_actions
        joined: list[str] = []
        for word in argv:
            takes_value = joined and joined[-1] in flags and flags[joined[-1]].nargs is None
            if takes_value and word.startswith("-") and word not in flags:
                joined[-1] += f"={word}"
            else:
                joined.append(word)
        return joined


def _formatter(prog: str) -> argparse.HelpFormatter:
    """argparse makes one for each flag, and would import `shutil` just to learn the width."""
    columns = os.get_terminal_size(1).columns if os.isatty(1) else 0
    return argparse.RawDescriptionHelpFormatter(prog, width=(columns or 100) - 2)
