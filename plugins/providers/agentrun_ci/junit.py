"""A JUnit report with one test case for each check."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from agentrun.plugin.provider import printable

_TAIL_BYTES = 16_384


@dataclass(frozen=True)
class Case:
    name: str
    seconds: float = 0.0
    failure: str | None = None
    log: Path | None = None
    skipped: bool = False


def write(path: Path, cases: Sequence[Case]) -> None:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="ci",
        tests=str(len(cases)),
        failures=str(sum(bool(case.failure) for case in cases)),
        errors="0",
        skipped=str(sum(case.skipped for case in cases)),
        time=f"{sum(case.seconds for case in cases):.3f}",
    )
    for case in cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname="ci", name=_xml(case.name), time=f"{case.seconds:.3f}"
        )
        if case.skipped:
            ElementTree.SubElement(element, "skipped")
        elif case.failure and case.log:
            failure = ElementTree.SubElement(element, "failure", message=case.failure)
            failure.text = _xml(_tail(case.log))
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return file.read().decode(errors="replace")


def _xml(text: str) -> str:
    """ElementTree would write characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
