"""Run options as a provider's args, which are read in one process and used in another."""

import os
from collections.abc import Mapping
from typing import Any

from agentrun.options.values import OPTIONS, Options


def anchored(options: Mapping[str, object], folder: str) -> dict[str, Any]:
    """The options, checked, with each relative path taken from `folder`."""

    def absolute(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(absolute, value))
        return os.path.join(folder, value) if isinstance(value, str) else value

    return {
        name: absolute(value) if OPTIONS[name].is_path and (name, value) != _DEMO else value
        for name, value in Options(options).given.items()
    }


_DEMO = ("script", "demo")
