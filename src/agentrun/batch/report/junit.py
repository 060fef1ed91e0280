"""junit.xml: one test case for each task. It passes only if its delegation would exit 0."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from agentrun.batch.report import excerpts
from agentrun.batch.report.summary import Summary, cause_of, reason_of, word_of
from agentrun.batch.repos.mirror import short_name
from agentrun.batch.result import Result
from agentrun.delegation.receipt import NO_CHANGE
from agentrun.views.pages.text import clean, log_excerpt
from agentrun.views.receipts import lines_of_tests, proof_sentence

_TAGS = {
    "failed": "failure",
    NO_CHANGE: "failure",
    "unavailable": "error",
    "interrupted": "error",
    "skipped": "skipped",
    "pending": "skipped",
}


def render(summary: Summary, load: Callable[[int], Result]) -> Iterator[str]:
    def count(tag: str) -> str:
        return str(sum(summary.words[word] for word in _TAGS if _TAGS[word] == tag))

    totals = {
        "name": clean(summary.heading.name),
        "tests": str(len(summary.rows)),
        "failures": count("failure"),
        "errors": count("error"),
        "time": f"{sum(row.duration_ms for row in summary.rows) / 1000:.3f}",
    }
    suite = totals | {"skipped": count("skipped"), "timestamp": summary.heading.started[:19]}
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield _opening("testsuites", totals) + _opening("testsuite", suite)
    size = excerpts.share(len(summary.rows))
    for row in summary.rows:
        yield tostring(_case(load(row.number), size), "unicode") + "\n"
    yield "</testsuite>\n</testsuites>\n"


def _opening(tag: str, attributes: dict[str, str]) -> str:
    return tostring(Element(tag, attributes), "unicode").removesuffix(" />") + ">\n"


def _case(result: Result, size: int) -> Element:
    receipt = result.receipt
    case = Element(
        "testcase",
        name=clean(result.name),
        classname=clean(short_name(result.origin)),
        time=f"{result.duration_ms / 1000:.3f}",
    )
    lines = [clean(f"{each.profile}: {each.word}: {each.reason}") for each in receipt.attempts]
    if receipt.proof:
        SubElement(SubElement(case, "properties"), "property", name="proof", value=receipt.proof)
        lines += map(clean, (proof_sentence(receipt), *lines_of_tests(receipt.tests)))
    if tag := _TAGS.get(word_of(result)):
        fault = SubElement(case, tag, message=clean(reason_of(result)))
        if tag != "skipped":
            fault.set("type", clean(cause_of(result)))
            ran = (check for each in receipt.attempts for check in (*each.setup, *each.checks))
            failed = [check for check in ran if not check.passed]
            for check in failed:
                lines += ["", clean(f"$ {check.command} ({check.ending})")]
                lines.append(log_excerpt(check, size // len(failed)))
            fault.text = "\n".join(lines)
    else:
        lines += [f"agentrun apply {receipt.id}"] if receipt.passed else []
        SubElement(case, "system-out").text = "\n".join(lines)
    return case
