"""Collects the `--junit` reports that checks write. The code under test can write there too."""

import os
from collections.abc import Sequence

from agentrun.delegation.proof.junit import TestResult, read_report
from agentrun.delegation.workspace.tracked import vacated

MAX_BYTES = 64 << 20


class Reports:
    """Each path is a report, or a folder whose `.xml` files are reports."""

    def __init__(self, checkout: str, paths: Sequence[str]) -> None:
        self._checkout, self._paths = checkout, paths
        self._tests: dict[str, TestResult] = {}
        self._missing = dict.fromkeys(paths)
        self._error = ""

    def remove_files(self) -> list[str]:
        """Remove and return the reports that no check wrote, such as committed ones."""
        names = [name for path in self._paths for name in self._files(path)]
        for name in names:
            vacated(self._checkout, name)
        return names

    def read(self) -> None:
        """Call this after each check, since the next may overwrite a report."""
        for path in self._paths:
            for name in self._files(path):
                self._missing.pop(path, None)
                try:
                    with open(os.path.join(self._checkout, name), "rb") as file:
                        if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                            raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
                    self._tests |= read_report(data)
                except (OSError, ValueError) as error:
                    self._error = f"the --junit report {name} cannot be read: {error!s:.200}"

    def result(self) -> tuple[dict[str, TestResult] | None, str]:
        """Each test's outcome, or None and the reason."""
        missing = (f"no check wrote the --junit report {path}" for path in self._missing)
        error = self._error or next(missing, "")
        return (self._tests if self._paths and not error else None), error

    def _files(self, path: str) -> list[str]:
        """The regular files at that path. No link is followed."""
        whole = os.path.join(self._checkout, path)
        if os.path.realpath(whole) != whole:
            return []
        if not os.path.isdir(whole):
            return [path] if os.path.isfile(whole) else []
        found = (os.path.join(top, name) for top, _, names in os.walk(whole) for name in names)
        return sorted(
            os.path.relpath(file, self._checkout)
            for file in found
            if file.endswith(".xml") and os.path.isfile(file) and not os.path.islink(file)
        )
