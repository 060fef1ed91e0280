"""Reads a JUnit report that a check wrote, and compares two of them. The report is not trusted."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple
from xml.etree import ElementTree

TestResult = Literal["passed", "failed", "skipped"]
_BEST_FIRST: tuple[TestResult, ...] = ("passed", "skipped", "failed")
#: Runners report a file that they cannot load as a test. It disappears after an honest fix.
_NOT_LOADED = re.compile(
    r"^collection failure$|\[(build|setup) failed\]|\._FailedTest\.|\.TestMain$"
)


class TestChanges(NamedTuple):
    fixed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    #: Tests that ran before, and are now skipped.
    skipped: tuple[str, ...] = ()
    #: Tests that failed before, and are now dropped or skipped.
    evaded: tuple[str, ...] = ()


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE")  # whose entities could expand without limit


def read_report(data: bytes) -> dict[str, TestResult]:
    """Each test's result, by `CLASS.NAME`. Raises `ValueError` if it is no JUnit report.

    Tests with the same name are numbered, best result first, so that dropping one of them shows.
    """
    try:
        root = ElementTree.fromstring(data.lstrip(), ElementTree.XMLParser(target=_NoDoctype()))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"it is not XML ({error})") from None
    if _tag(root) not in ("testsuites", "testsuite"):
        raise ValueError("its root is not <testsuites> or <testsuite>")
    seen, results = Counter[str](), {}
    for name, result in sorted(_cases(root), key=lambda case: _BEST_FIRST.index(case[1])):
        seen[name] += 1
        results[name if seen[name] == 1 else f"{name} #{seen[name]}"] = result
    return results


def compare(before: Mapping[str, TestResult], after: Mapping[str, TestResult]) -> TestChanges:
    names = sorted(before)
    dropped = tuple(name for name in names if name not in after)
    skipped = tuple(name for name in names if after.get(name) == "skipped" != before[name])
    return TestChanges(
        fixed=tuple(n for n in names if before[n] == "failed" and after.get(n) == "passed"),
        added=tuple(sorted(after.keys() - before.keys())),
        dropped=dropped,
        skipped=skipped,
        evaded=tuple(name for name in sorted(dropped + skipped) if before[name] == "failed"),
    )


def _cases(root: ElementTree.Element) -> Iterator[tuple[str, TestResult]]:
    for case in (each for each in root.iter() if _tag(each) == "testcase"):
        marks = set(map(_tag, case))
        result: TestResult = "passed"
        if "skipped" in marks or case.get("status") in ("skipped", "notrun", "disabled"):
            result = "skipped"  # Node's runner adds a failure to a failing `todo` test
        elif marks & {"failure", "error"}:
            result = "failed"
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        messages = (mark.get("message", "") for mark in case)
        if result != "failed" or not any(map(_NOT_LOADED.search, (name, *messages))):
            yield name, result


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
