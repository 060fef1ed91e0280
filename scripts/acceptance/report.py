"""Writes the output folder. The summary is updated after each case, in case of an interrupt."""

import time
from collections import Counter
from pathlib import Path

from acceptance.verdict import Refused

_MAX_NOTE = 400


class Report:
    def __init__(self, out: Path, label: str) -> None:
        self.counts = Counter[str]()
        try:
            self.folder = _new_folder(out.resolve(), f"{label}-{time.strftime('%Y%m%d-%H%M%S')}")
        except OSError as error:
            raise Refused(
                f"cannot write to {out}: {error.strerror}; choose another --out"
            ) from None
        self._append("summary.md", f"# {self.folder.name}\n")
        self._append("summary.md", "| scenario | runtime | result | note |\n|---|---|---|---|")

    def fact(self, name: str, text: str) -> None:
        self._append("env.txt", f"{name}: {text.strip()}".replace("\n", "\n  "))

    def record_of(self, scenario: str, runtime: str) -> Path:
        return self.folder / f"{scenario}-{runtime}"

    def add(self, scenario: str, runtime: str, result: str, note: str) -> None:
        self.counts[result] += 1
        record = self.record_of(scenario, runtime)
        record.mkdir(exist_ok=True)
        self._append(f"{record.name}/check.txt", f"{result}\n{note}")
        # A note may quote an agent: escape its control characters and markup.
        line = "".join(c if c.isprintable() else " " for c in note)[:_MAX_NOTE]
        cell = "".join(f"\\{c}" if c in "\\|<[`" else c for c in line)
        self._append("summary.md", f"| {scenario} | {runtime} | {result} | {cell} |")
        print(f"{result:4}  {scenario:20}  {runtime:11}  {line}", flush=True)

    def close(self, remark: str = "") -> None:
        counts = ", ".join(f"{self.counts[each]} {each}" for each in ("pass", "fail", "skip"))
        self._append("summary.md", f"\n{counts}{remark}")
        print(f"\n{counts}{remark}\n{self.folder}", flush=True)

    def _append(self, name: str, text: str) -> None:
        with open(self.folder / name, "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{text}\n")


def _new_folder(out: Path, name: str) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    folder, number = out / name, 1
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
            folder = out / f"{name}.{number}"
        else:
            return folder
